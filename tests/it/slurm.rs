//! What `just slurm` submits, to a stand-in for `sbatch`. `tests/slurm` runs a real one.

use std::os::unix::fs::PermissionsExt;

use crate::support::{Desk, ROOT, ended};

#[test]
fn jobs_that_reserve_a_gpu_are_built_for_it_and_run_on_it() {
    let desk = Desk::new();
    let submit = std::fs::read_to_string(format!("{ROOT}/scripts/slurm-submit")).unwrap();
    let scripts = [
        ("slurm-submit", &*submit),
        ("binary", "#!/bin/sh\necho \"built with [$UNLOOP_FEATURES]\" >log; echo ./unloop"),
        ("unloop", "#!/bin/sh\necho \"$1 $(echo \"$@\" | grep -o -e '--device.*')\" >>log"),
        (
            "sbatch",
            "#!/bin/sh\nwhile [ \"$1\" != /dev/stdin ]; do [ \"$1\" != --device ] || exit 1; shift; done; shift; sh -s \"$@\"",
        ),
    ];
    for (name, text) in scripts {
        std::fs::set_permissions(desk.write(name, text).path(name), PermissionsExt::from_mode(0o755))
            .unwrap();
    }
    std::fs::create_dir(desk.path("experiments")).unwrap();
    let cases = [
        ("", "--partition=gpu-old", ""),
        ("", "--gres=gpu:1", "cuda"),
        ("", "--gpus-per-task 1", "cuda"),
        ("", "-G1 --device wgpu", "wgpu"),
        ("device = 'wgpu'", "--gres gpu", "wgpu"),
    ];
    for (key, options, device) in cases {
        let mut command = std::process::Command::new("bash");
        command.arg(desk.write("experiments/a.toml", key).path("slurm-submit"));
        let path = format!("{}:{}", desk.path("").display(), std::env::var("PATH").unwrap());
        command
            .args(["a", "2"])
            .args(options.split(' '))
            .current_dir(desk.path(""))
            .env_clear()
            .env("PATH", path);
        ended(0, command.output().unwrap());
        let option = if device.is_empty() { String::new() } else { format!("--device {device}") };
        assert_eq!(
            desk.read("log"),
            format!("built with [{device}]\nrun --device cpu\nrun {option}\nreport {option}\n")
        );
    }
}
