//! How metrics are registered.

use std::sync::LazyLock;

use unloop_core::{Named, Registry, Result};

use crate::metric::{Metric, Setting};

static FAMILIES: LazyLock<Registry<MetricFamily>> =
    LazyLock::new(|| Registry::new(inventory::iter::<Registration>().map(|registration| registration.0())));

/// What [`register_metric!`](crate::register_metric) hands to `inventory`.
pub struct Registration(pub fn() -> MetricFamily);

inventory::collect!(Registration);

type Make = dyn Fn(&Setting) -> Vec<Metric> + Send + Sync;

/// The metrics of one file. [`register_metric!`](crate::register_metric) makes one, and
/// [`MetricFamily::add`] adds one at run time.
pub struct MetricFamily {
    name: String,
    metrics: Box<Make>,
}

impl Named for MetricFamily {
    fn name(&self) -> &str {
        &self.name
    }
}

impl MetricFamily {
    /// `metrics` makes them for an experiment. Families are listed in the order of their names.
    pub fn new(name: &str, metrics: impl Fn(&Setting) -> Vec<Metric> + Send + Sync + 'static) -> Self {
        Self { name: name.to_owned(), metrics: Box::new(metrics) }
    }

    /// Puts its metrics in every report from now on. It replaces an earlier one that was added this way.
    pub fn add(self) -> Result<()> {
        FAMILIES.add(self)
    }
}

impl Metric {
    /// Every metric in this program, family by family.
    pub fn all(setting: &Setting) -> Vec<Self> {
        FAMILIES.all().iter().flat_map(|family| (family.metrics)(setting)).collect()
    }
}

/// Adds the metrics that a function returns to every report, and tests them on awkward texts.
#[macro_export]
macro_rules! register_metric {
    ($metrics:path) => {
        $crate::inventory::submit! {
            $crate::Registration(|| $crate::MetricFamily::new(module_path!(), $metrics))
        }

        #[test]
        fn awkward_texts_give_a_number_or_a_blank() {
            $crate::testing::check($metrics);
        }
    };
}

#[test]
fn a_family_added_at_run_time_is_measured() {
    let metrics = |_: &Setting| {
        vec![Metric::per_text("bytes", crate::Goal::Neither, |text| Some(text.text.len() as f64))]
    };
    MetricFamily::new("added", metrics).add().unwrap();
    assert_eq!(crate::testing::value("bytes", &["a", "abc"]), Some(2.0));
}

#[test]
fn every_built_in_metric_says_what_it_means() {
    let setting = Setting { fields: vec!["body".into()], ..Setting::default() };
    for registration in inventory::iter::<Registration> {
        for metric in (registration.0().metrics)(&setting) {
            assert!(metric.about.ends_with('.'), "{} needs `.described(title, about)`", metric.name);
        }
    }
}
