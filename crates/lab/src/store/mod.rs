//! The run folder. It has one rule: what costs work is only ever appended, to `store/`, in a file for each
//! writer. Everything else in the folder is a view of that, which the latest plan picks out.

mod carried;
mod checks;
mod folder;
mod index;
mod lines;
mod manifest;
mod plan;
mod record;
mod redo;
mod shard;
mod storeless;
mod view;

pub use checks::{CheckResults, StoredCheckResult, check_key, read_check_results};
pub use folder::{Folder, GENERATIONS, io_failure};
pub use index::Index;
pub use lines::{Appender, Log, read_lines};
pub use manifest::{ArmFacts, Eos, FORMAT, Manifest, ModelFacts, RunSettings, Work, read_manifest};
pub use plan::{ModelKeys, PromptFacts, StoredPlan, Task};
pub use record::{HUMAN, Record};
pub use redo::Rounds;
pub use shard::Shard;
pub use view::View;

const STORE: &str = "store";
