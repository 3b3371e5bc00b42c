//! The list of repairs. Each file registers its own.

mod aprad;
mod ban;
mod exact;
mod hotter;
mod insert;
mod mass;
mod resample;
mod soft;
mod stop;
