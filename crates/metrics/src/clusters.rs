//! MAUVE's quantisation: texts and their references, sorted into clusters by their hidden states.

use linfa::DatasetBase;
use linfa::traits::{Fit, Predict};
use linfa_clustering::{KMeans, KMeansInit};
use linfa_linalg::eigh::{EigSort, EighInto};
use ndarray::{Array1, Array2, Axis, s};
use rand_xoshiro::Xoshiro256Plus;
use rand_xoshiro::rand_core::SeedableRng;

use crate::text::Text;

/// The share of the variance that PCA keeps.
const EXPLAINED: f64 = 0.9;
const PAIRS_PER_CLUSTER: f64 = 10.0;
const RESTARTS: usize = 5;
const MOST_ITERATIONS: u64 = 500;

/// k-means lands differently for each seed, so this many clusterings are made.
const SEEDS: u64 = 5;

/// Several clusterings of the same texts.
pub struct Clusters {
    /// How many clusters each has.
    pub count: usize,
    /// The index, in the corpus, of each text that has a reference.
    pub texts: Vec<usize>,
    /// For each clustering and each of those texts: its cluster, and its reference's.
    pub labels: Vec<Vec<[usize; 2]>>,
}

impl Clusters {
    /// With fewer pairs of a text and a reference than this, none are made.
    pub const LEAST_PAIRS: usize = 100;

    pub(crate) fn of(all: &[&Text]) -> Option<Self> {
        let pair = |index: usize| all[index].embeddings.with_reference;
        let texts: Vec<usize> =
            (0..all.len()).filter(|&index| pair(index).iter().all(|state| !state.is_empty())).collect();
        if texts.len() < Self::LEAST_PAIRS {
            return None;
        }
        let shape = (2 * texts.len(), pair(texts[0])[0].len());
        let states =
            Array2::from_shape_fn(shape, |(row, column)| f64::from(pair(texts[row / 2])[row % 2][column]));
        let points = DatasetBase::from(principal_components(states)?);

        let count = (texts.len() as f64 / PAIRS_PER_CLUSTER).round_ties_even() as usize;
        let cluster = |seed: u64| {
            // Centres start at random points, as in faiss, on which the published figures rest.
            let settings = KMeans::params_with_rng(count, Xoshiro256Plus::seed_from_u64(seed))
                .init_method(KMeansInit::Random)
                .n_runs(RESTARTS)
                .max_n_iterations(MOST_ITERATIONS);
            let labels: Array1<usize> = settings.fit(&points).ok()?.predict(points.records());
            Some(labels.to_vec().as_chunks().0.to_vec())
        };
        Some(Self { count, texts, labels: (0..SEEDS).map(cluster).collect::<Option<_>>()? })
    }
}

/// Each row, centred, along the fewest principal axes that explain enough of the variance.
fn principal_components(mut rows: Array2<f64>) -> Option<Array2<f32>> {
    rows -= &rows.mean_axis(Axis(0))?;
    // Both products have the same variances, so the smaller is taken apart.
    let is_tall = rows.nrows() >= rows.ncols();
    let product = if is_tall { rows.t().dot(&rows) } else { rows.dot(&rows.t()) };
    let (variances, axes) = product.eigh_into().ok()?.sort_eig_desc();

    let enough = EXPLAINED * variances.sum();
    let (mut count, mut explained) = (1, variances[0]);
    while explained < enough && count < variances.len() {
        explained += variances[count];
        count += 1;
    }
    let axes = axes.slice(s![.., ..count]);
    let projected =
        if is_tall { rows.dot(&axes) } else { &axes * &variances.slice(s![..count]).mapv(f64::sqrt) };
    Some(projected.as_standard_layout().mapv(|value| value as f32))
}

#[test]
fn a_faint_axis_is_dropped_whichever_way_the_matrix_is_longer() {
    for columns in [3, 9] {
        let rows = [[9.0, 1.0, 0.0], [1.0, 1.0, 0.0], [5.0, 1.1, 0.0], [5.0, 0.9, 0.0]];
        let value = |(row, column): (usize, usize)| rows[row][column.min(2)];
        let projected = principal_components(Array2::from_shape_fn((4, columns), value)).unwrap();
        let rounded: Vec<f32> = projected.iter().map(|value| value.abs().round()).collect();
        assert_eq!(rounded, [4.0, 4.0, 0.0, 0.0]);
    }
}
