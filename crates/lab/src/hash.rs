//! The hashes that name what a run folder keeps.

/// A hash as it is written in files.
pub fn hex(hash: u128) -> String {
    format!("{hash:032x}")
}

/// A hash of any data, which is the same on every machine.
pub fn digest(data: &impl serde::Serialize) -> u128 {
    xxhash_rust::xxh3::xxh3_128(&serde_json::to_vec(data).expect("it is plain data"))
}
