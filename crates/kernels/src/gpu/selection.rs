//! Edits rows of logits and finds their best, so that little has to come back to the host.
//!
//! Values travel as their bits, since a shader may take it that there are no infinities.

use std::io;
use std::task::{Context, Poll, Waker};

use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use burn_tensor::{DType, Tensor};
use cubecl::bytes::Bytes;
use cubecl::future::DynFut;
use cubecl::prelude::*;
use cubecl::server::{Handle, ServerError};
use rayon::prelude::*;

use super::norm::total;
use super::{Gpu, UNITS, array, dense};
use crate::{Kernels, Rows};

const REMOVED: u32 = f32::NEG_INFINITY.to_bits();
const SIGN: u32 = 1 << 31;
/// One cube reads a whole row, so it must not wait for each value in turn.
const LOADS_AT_ONCE: usize = 32;

/// A change to one value, with a finite number. A removed value stays removed, and no other overflows.
#[derive(Clone, Copy)]
pub enum Change {
    /// Sets it to minus infinity.
    Remove,
    /// Adds this amount, which may be negative.
    Add(f32),
    /// Divides a positive value, and multiplies any other.
    Divide(f32),
}

const REMOVE: u32 = 0;
const ADD: u32 = 1;
const DIVIDE: u32 = 2;

/// What to bring back from one row of logits.
pub struct SelectionRequest<'a, R: CubeRuntime> {
    /// The logits of a whole pass, on the device.
    pub rows: &'a Rows<Gpu<R>>,
    /// The index of the row that is wanted.
    pub row: usize,
    /// `None` returns the row as it is.
    pub best: Option<BestRequest>,
}

/// Asks for the greatest values of a row.
pub struct BestRequest {
    /// What is changed first, by column and in order.
    pub changes: Vec<(u32, Change)>,
    /// How many values to return.
    pub count: usize,
    /// Also asks for the log of the sum of e^(value / this), over the changed row.
    pub temperature: Option<f32>,
}

/// What comes back for a [`SelectionRequest`].
pub enum SelectionReply {
    /// The whole row, unchanged.
    Row(Vec<f32>),
    /// Ties go to the lower column, and NaN beats any number.
    Best {
        /// The two greatest before the changes, if the row has two.
        before: Vec<Selected>,
        /// The greatest after them.
        after: Vec<Selected>,
        /// If a temperature was given.
        log_sum: Option<f64>,
    },
}

/// One of the greatest values of a row.
pub struct Selected {
    /// Where it is in the row.
    pub column: u32,
    /// What it was ranked by.
    pub value: f32,
    /// Its value before the changes.
    pub unchanged: f32,
}

/// A row's reply is a list of places, each with the bits of a [`Selected`]. The two from before the changes come
/// first, and the last place has the sum.
const PLACE_WORDS: usize = 3;
const PLACES_BEFORE: usize = 2;

fn best_reply(
    places: &[[u32; PLACE_WORDS]],
    width: usize,
    count: usize,
    temperature: Option<f32>,
) -> SelectionReply {
    let selected = |&[column, value, unchanged]: &[u32; PLACE_WORDS]| Selected {
        column,
        value: f32::from_bits(value),
        unchanged: f32::from_bits(unchanged),
    };
    let greatest = f32::from_bits(places[PLACES_BEFORE][1]);
    let sum = f32::from_bits(places[places.len() - 1][0]);
    SelectionReply::Best {
        before: places[..PLACES_BEFORE.min(width)].iter().map(selected).collect(),
        after: places[PLACES_BEFORE..][..count.min(width)].iter().map(selected).collect(),
        log_sum: temperature.map(|temperature| f64::from(greatest / temperature) + f64::from(sum).ln()),
    }
}

impl<R: CubeRuntime> Gpu<R> {
    /// Sends the requests off. The result waits for their replies, which come in one read.
    pub fn select(
        &self,
        requests: &[SelectionRequest<R>],
    ) -> impl FnOnce() -> io::Result<Vec<SelectionReply>> + Send + use<R> {
        let (narrow, whole): (Vec<_>, Vec<_>) = requests.iter().partition(|request| request.best.is_some());
        let wanted =
            |request: &SelectionRequest<R>| request.best.as_ref().map(|best| (best.count, best.temperature));
        let wanted: Vec<_> = requests.iter().map(wanted).collect();
        let width = requests[0].rows.dims()[1];
        let longest_list = wanted.iter().flatten().map(|&(count, _)| count).max().unwrap_or(0);
        // The sum is taken relative to the greatest value, so that always has a place.
        let places = PLACES_BEFORE + longest_list.max(1) + 1;
        let has_whole_rows = !whole.is_empty();
        let read = self.run(|| {
            let best = (!narrow.is_empty()).then(|| self.best(&narrow, places).handle);
            let rows = has_whole_rows.then(|| gather(self, &whole).handle);
            start_read(self.client.clone(), best.into_iter().chain(rows).collect())
        });
        let faults = self.faults.clone();
        move || {
            let bytes = cubecl::future::block_on(read);
            faults.check()?;
            let bytes = bytes.map_err(io::Error::other)?;
            let mut best = bytes[0].chunks(4 * PLACE_WORDS * places).map(bytemuck::pod_collect_to_vec);
            let whole_rows: &[u8] = if has_whole_rows { &bytes[bytes.len() - 1] } else { &[] };
            let rows: Vec<_> = whole_rows.par_chunks(4 * width).map(bytemuck::pod_collect_to_vec).collect();
            let mut rows = rows.into_iter();
            let reply = |wanted| match wanted {
                Some((count, temperature)) => Some(best_reply(&best.next()?, width, count, temperature)),
                None => rows.next().map(SelectionReply::Row),
            };
            wanted
                .into_iter()
                .map(reply)
                .collect::<Option<_>>()
                .ok_or_else(|| io::Error::other("a short read"))
        }
    }

    fn best(&self, requests: &[&SelectionRequest<R>], places: usize) -> CubeTensor<R> {
        let width = requests[0].rows.dims()[1];
        let found = self.empty([requests.len(), PLACE_WORDS * places], DType::U32);
        let (cubes, units) = (CubeCount::new_1d(requests.len() as u32), CubeDim::new_1d(UNITS as u32));
        let unchanged = gather(self, requests);
        let find = |rows: &CubeTensor<R>, first: usize, count: usize| {
            let [rows, unchanged, found] = [rows, &unchanged, &found].map(array);
            let end = first + count.min(width);
            take_greatest::launch(
                &self.client,
                cubes.clone(),
                units,
                rows,
                unchanged,
                found,
                width,
                places,
                first,
                end,
            );
        };

        let mut list = Vec::new();
        for (row, request) in requests.iter().enumerate() {
            list.extend(request.best.iter().flat_map(|best| &best.changes).map(|&(column, change)| {
                let (kind, number) = match change {
                    Change::Remove => (REMOVE, 0.0),
                    Change::Add(amount) => (ADD, amount),
                    Change::Divide(divisor) => (DIVIDE, divisor),
                };
                [(row * width) as u32 + column, kind, number.to_bits()]
            }));
        }
        // The sort is stable, so that one value's changes keep their order.
        list.sort_by_key(|entry| entry[0]);

        find(&unchanged, 0, PLACES_BEFORE);
        let mut rows = unchanged.clone();
        if !list.is_empty() {
            rows = gather(self, requests);
            let (count, dim) = self.spread(list.len());
            apply::launch(&self.client, count, dim, array(&self.upload(list.as_flattened())), array(&rows));
        }
        find(&rows, PLACES_BEFORE, places - PLACES_BEFORE - 1);

        let temperatures = requests.iter().map(|request| request.best.as_ref()?.temperature);
        if temperatures.clone().any(|temperature| temperature.is_some()) {
            let bits: Vec<u32> =
                temperatures.map(|temperature| temperature.unwrap_or(1.0).to_bits()).collect();
            let [rows, temperatures, found] = [&rows, &self.upload(&bits), &found].map(array);
            sum_exponentials::launch(&self.client, cubes, units, rows, temperatures, found, width, places);
        }
        found
    }
}

/// Queues a read now. The future that CubeCL returns borrows its client, so it is polled once inside one that owns it.
fn start_read<R: CubeRuntime>(
    client: ComputeClient<R>,
    handles: Vec<Handle>,
) -> DynFut<Result<Vec<Bytes>, ServerError>> {
    let mut read = Box::pin(async move { client.read_async(handles).await });
    match read.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => Box::pin(std::future::ready(result)),
        Poll::Pending => read,
    }
}

/// A copy of the rows, since several texts may be asking about one.
fn gather<R: CubeRuntime>(gpu: &Gpu<R>, requests: &[&SelectionRequest<R>]) -> CubeTensor<R> {
    let of_one_pass = |requests: &[&SelectionRequest<R>]| {
        let rows: Vec<u32> = requests.iter().map(|request| request.row as u32).collect();
        gpu.embed(&dense(requests[0].rows.clone()), &rows)
    };
    let mut passes: Vec<_> =
        requests.chunk_by(|a, b| std::ptr::eq(a.rows, b.rows)).map(of_one_pass).collect();
    dense(if passes.len() == 1 { passes.remove(0) } else { Tensor::cat(passes, 0) })
}

/// The first unit of each value's run of changes gathers the value, makes them all, and scatters it.
#[cube(launch)]
fn apply(list: &Array<u32>, rows: &mut Array<u32>) {
    let mut at = 3 * ABSOLUTE_POS;
    if at >= list.len() || (at > 0 && list[usize::max(at, 3) - 3] == list[at]) {
        terminate!();
    }
    let place = list[at];
    let mut bits = rows[place as usize];
    while at < list.len() && list[at] == place {
        let (value, number) = (f32::reinterpret(bits), f32::reinterpret(list[at + 2]));
        if list[at + 1] == REMOVE {
            bits = REMOVED;
        } else if bits != REMOVED {
            let scaled = select(value > 0.0, value / number, value * number);
            bits = u32::reinterpret(select(list[at + 1] == ADD, value + number, scaled));
            // The greatest finite value lies just under infinity.
            bits -= u32::cast_from(bits | SIGN == REMOVED);
        }
        at += 3;
    }
    rows[place as usize] = bits;
}

/// A number that rises with the float, with NaN on top and both zeros alike.
#[cube]
fn rank(bits: u32) -> u32 {
    let ordered = select(bits > SIGN, bits ^ u32::MAX, bits | SIGN);
    select(bits | SIGN > REMOVED, u32::MAX, ordered)
}

#[cube]
fn beats(rank: u32, column: u32, other_rank: u32, other_column: u32) -> bool {
    rank > other_rank || (rank == other_rank && column < other_column)
}

/// Leaves the best of every unit's pair in the first place of `ranks` and `columns`.
#[cube]
fn reduce_best(
    ranks: &mut SharedMemory<u32>,
    columns: &mut SharedMemory<u32>,
    own_rank: u32,
    own_column: u32,
) {
    let unit = UNIT_POS as usize;
    sync_cube();
    ranks[unit] = own_rank;
    columns[unit] = own_column;
    sync_cube();
    #[unroll]
    for level in 0..comptime!(UNITS.ilog2() as usize) {
        let half = comptime!(UNITS >> (level + 1));
        if unit < half
            && beats(ranks[(unit + half) % UNITS], columns[(unit + half) % UNITS], ranks[unit], columns[unit])
        {
            ranks[unit] = ranks[unit + half];
            columns[unit] = columns[unit + half];
        }
        sync_cube();
    }
}

/// Fills the places from `first` to `end` of each row's list with its greatest values.
///
/// Each unit keeps the best of every `UNITS`th column. When one's best is taken, they all help it to
/// find its next, so that a row is read little more than once.
#[cube(launch)]
fn take_greatest(
    rows: &Array<u32>,
    unchanged: &Array<u32>,
    found: &mut Array<u32>,
    width: usize,
    places: usize,
    first: usize,
    end: usize,
) {
    let (start, unit) = (CUBE_POS * width, UNIT_POS as usize);
    let mut ranks = SharedMemory::<u32>::new(UNITS);
    let mut columns = SharedMemory::<u32>::new(UNITS);
    let mut own_rank = 0u32;
    let mut own_column = 0u32;
    for first_column in range_stepped(unit, width, comptime!(LOADS_AT_ONCE * UNITS)) {
        #[unroll]
        for load in 0..LOADS_AT_ONCE {
            let column = first_column + load * UNITS;
            let candidate = rank(rows[start + usize::min(column, width - 1)]);
            let is_better = column < width && candidate > own_rank;
            own_rank = select(is_better, candidate, own_rank);
            own_column = select(is_better, column as u32, own_column);
        }
    }
    for place in first..end {
        reduce_best(&mut ranks, &mut columns, own_rank, own_column);
        let (taken_rank, taken) = (ranks[0], columns[0]);
        let owner = taken as usize % UNITS;
        if unit == owner {
            let at = PLACE_WORDS * (CUBE_POS * places + place);
            found[at] = taken;
            found[at + 1] = rows[start + taken as usize];
            found[at + 2] = unchanged[start + taken as usize];
        }
        let mut next_rank = 0u32;
        let mut next_column = 0u32;
        for column in range_stepped(owner + unit * UNITS, width, comptime!(UNITS * UNITS)) {
            let candidate = rank(rows[start + column]);
            if candidate > next_rank && beats(taken_rank, taken, candidate, column as u32) {
                next_rank = candidate;
                next_column = column as u32;
            }
        }
        reduce_best(&mut ranks, &mut columns, next_rank, next_column);
        if unit == owner {
            own_rank = ranks[0];
            own_column = columns[0];
        }
    }
}

/// Puts in each row's last place the sum of e^((value - the greatest) / temperature).
#[cube(launch)]
fn sum_exponentials(
    rows: &Array<u32>,
    temperatures: &Array<f32>,
    found: &mut Array<u32>,
    width: usize,
    places: usize,
) {
    let greatest = f32::reinterpret(found[PLACE_WORDS * (CUBE_POS * places + PLACES_BEFORE) + 1]);
    let temperature = temperatures[CUBE_POS];
    let mut own = 0.0f32;
    for first_column in range_stepped(UNIT_POS as usize, width, comptime!(LOADS_AT_ONCE * UNITS)) {
        #[unroll]
        for load in 0..LOADS_AT_ONCE {
            let column = first_column + load * UNITS;
            let bits = rows[CUBE_POS * width + usize::min(column, width - 1)];
            let term = f32::exp((f32::reinterpret(bits) - greatest) / temperature);
            own += select(column < width && bits != REMOVED, term, 0.0);
        }
    }
    let sum = total(own);
    if UNIT_POS == 0 {
        found[PLACE_WORDS * ((CUBE_POS + 1) * places - 1)] = u32::reinterpret(sum);
    }
}
