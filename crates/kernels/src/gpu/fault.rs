//! Notices work that a device has dropped.
//!
//! CubeCL serves a device from a thread of its own. When a task there panics, as an allocation does once the
//! memory is used up, it goes on to the next task, and a later read returns stale values with no error.

use std::io;
use std::panic::{set_hook, take_hook};
use std::sync::{Mutex, Once};

/// The message of each panic on a device's thread.
static PANICS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// The faults since a model was put on the device.
#[derive(Clone)]
pub struct Faults {
    earlier: usize,
}

impl Faults {
    pub fn watch() -> Self {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let usual_hook = take_hook();
            set_hook(Box::new(move |panic| {
                if !is_device_thread() {
                    return usual_hook(panic);
                }
                let first_line = panic.payload_as_str().and_then(|message| message.lines().next());
                PANICS.lock().unwrap().push(first_line.unwrap_or("a task failed").to_owned());
            }));
        });
        Self { earlier: PANICS.lock().unwrap().len() }
    }

    /// Fails with the first fault, since the others follow from it.
    pub fn check(&self) -> io::Result<()> {
        match PANICS.lock().unwrap().get(self.earlier) {
            Some(message) => Err(io::Error::other(cause(message).to_owned())),
            None => Ok(()),
        }
    }
}

fn cause(message: &str) -> &str {
    message.trim_start_matches("called `Result::unwrap()` on an `Err` value: ")
}

/// By the names that CubeCL gives them.
fn is_device_thread() -> bool {
    std::thread::current().name().is_some_and(|name| name.starts_with("DSD-") || name.starts_with("DSU-"))
}
