//! Shares a kernel's work among rayon's threads.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Calls `work` once for each index below `count`.
///
/// Each thread has a share of its own, so that it streams through memory in order. One that runs
/// out takes single indices from the others' far ends, so none waits long for a slower one.
pub fn parallel_for(count: usize, work: impl Fn(usize) + Sync) {
    /// Apart from its neighbours, so that threads do not fight over a cache line.
    #[repr(align(128))]
    #[derive(Default)]
    struct ThreadShare {
        claimed: AtomicUsize,
        stolen: AtomicUsize,
    }
    let threads = rayon::current_num_threads().min(count).max(1);
    let shares: Vec<ThreadShare> = (0..threads).map(|_| ThreadShare::default()).collect();
    let run = |own: usize| {
        for owner in (own..threads).chain(0..own) {
            let share = &shares[owner];
            let start = owner * count / threads;
            let end = (owner + 1) * count / threads;
            let mut mine = start;
            while share.claimed.fetch_add(1, Relaxed) < end - start {
                work(if owner == own { mine } else { end - 1 - share.stolen.fetch_add(1, Relaxed) });
                mine += 1;
            }
        }
    };
    spread(0..threads, &run);
}

fn spread(threads: std::ops::Range<usize>, run: &(impl Fn(usize) + Sync)) {
    let middle = threads.start + threads.len() / 2;
    match threads.len() {
        1 => run(threads.start),
        _ => rayon::join(|| spread(threads.start..middle, run), || spread(middle..threads.end, run)).0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_index_is_visited_once() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
        for count in 0..200 {
            let visits: Vec<AtomicUsize> = (0..count).map(|_| AtomicUsize::new(0)).collect();
            pool.install(|| parallel_for(count, |index| assert_eq!(visits[index].fetch_add(1, Relaxed), 0)));
            assert!(visits.iter().all(|visits| visits.load(Relaxed) == 1));
        }
    }
}
