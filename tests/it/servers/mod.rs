//! Servers as models: the algorithm on one in this process, HTTP's faults on a mock, and then the real ones.

mod exactness;
mod faults;
mod llama;
mod process;
mod vllm;
