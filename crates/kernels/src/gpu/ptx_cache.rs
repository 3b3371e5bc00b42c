//! Keeps compiled CUDA kernels on disk, since NVRTC takes seconds over them.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use cubecl::config::cache::CacheConfig;
use cubecl::config::{CubeClRuntimeConfig, RuntimeConfig};
use cudarc::driver::result::{device, init};
use cudarc::driver::sys::CUdevice_attribute::{
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
};
use cudarc::nvrtc::sys::{is_culib_present, nvrtcVersion};

/// What tells backup programs to pass over a folder.
const CACHE_TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n";

/// Call this before the device starts. Without a folder that can be written, each process compiles its own.
pub fn keep_in(root: &Path) {
    let Ok(folder) = make_folder(root) else { return };
    let mut config = CubeClRuntimeConfig::from_current_dir().override_from_env();
    config.compilation.cache = Some(CacheConfig::File(folder));
    CubeClRuntimeConfig::storage().lock().get_or_insert(config.into());
}

/// CubeCL knows a kernel by its name and arguments alone, so each GPU and compiler needs a folder of its own.
fn make_folder(root: &Path) -> io::Result<PathBuf> {
    let folder = root.join(format!("sm_{}-nvrtc-{}", capability()?, nvrtc_version()?));
    fs::create_dir_all(&folder)?;
    // This also proves that the folder can be written, which CubeCL takes for granted.
    fs::write(folder.join("CACHEDIR.TAG"), CACHE_TAG)?;
    Ok(folder)
}

fn capability() -> io::Result<i32> {
    let gpu = init().and_then(|()| device::get(0)).map_err(io::Error::other)?;
    let read = |attribute| {
        // SAFETY: the device is one that the driver has just given.
        let value = unsafe { device::get_attribute(gpu, attribute) };
        value.map_err(io::Error::other)
    };
    Ok(10 * read(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
        + read(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?)
}

fn nvrtc_version() -> io::Result<String> {
    let (mut major, mut minor) = (0, 0);
    // SAFETY: the library is the one that CubeCL is about to load, and both pointers are to live integers.
    let is_known = unsafe { is_culib_present() && nvrtcVersion(&mut major, &mut minor).result().is_ok() };
    is_known.then(|| format!("{major}.{minor}")).ok_or(io::ErrorKind::NotFound.into())
}
