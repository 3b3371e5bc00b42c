//! Kinds of model that are named `SCHEME:REST`: servers, and those that other crates add.

use std::sync::{Arc, LazyLock};

use unloop_core::{AnyModel, Named, Registry, Result, Vocabulary};

use crate::options::Options;

static LOADERS: LazyLock<Registry<Loader>> =
    LazyLock::new(|| Registry::new(inventory::iter::<Registration>().map(|registration| registration.0())));

/// What [`register_model!`](crate::register_model) hands to `inventory`.
pub struct Registration(pub fn() -> Loader);

inventory::collect!(Registration);

type Load = dyn Fn(&str, Options) -> Result<AnyModel> + Send + Sync;
type Outline = fn(&str) -> Result<(Arc<Vocabulary>, usize)>;

/// A kind of model. [`register_model!`](crate::register_model) makes one, and [`Loader::add`] adds one at run time.
pub struct Loader {
    scheme: String,
    pub(crate) load: Box<Load>,
    pub(crate) outline: Option<Outline>,
}

impl Named for Loader {
    fn name(&self) -> &str {
        &self.scheme
    }
}

impl Loader {
    /// For the names that start with `scheme` and a colon. `load` is given what follows the colon.
    pub fn new(
        scheme: &str,
        load: impl Fn(&str, Options) -> Result<AnyModel> + Send + Sync + 'static,
    ) -> Self {
        Self { scheme: scheme.to_owned(), load: Box::new(load), outline: None }
    }

    /// Gives it a way to a model's vocabulary and context that is quicker than loading the model.
    pub fn with_outline(self, outline: Outline) -> Self {
        Self { outline: Some(outline), ..self }
    }

    /// Makes it available from now on. It replaces an earlier one that was added this way.
    pub fn add(self) -> Result<()> {
        LOADERS.add(self)
    }

    pub(crate) fn of_scheme(scheme: &str) -> Result<Option<Arc<Self>>> {
        LOADERS.get(scheme)
    }
}

/// Makes the model name `SCHEME:REST` call a function from `REST` to a [`Model`](unloop_core::Model):
/// `register_model!("parrot", load);`
///
/// After `, with options`, the function is also given the [`Options`]: the device and the precision.
#[macro_export]
macro_rules! register_model {
    ($scheme:literal, $load:path) => {
        $crate::inventory::submit! {
            $crate::Registration(|| $crate::Loader::new($scheme, |rest, _| $load(rest).map($crate::AnyModel::new)))
        }
    };
    ($scheme:literal, $load:path, with options) => {
        $crate::inventory::submit! {
            $crate::Registration(|| {
                $crate::Loader::new($scheme, |rest, options| $load(rest, options).map($crate::AnyModel::new))
            })
        }
    };
}

#[test]
fn a_loader_is_told_the_rest_of_the_name_and_the_options() {
    use unloop_core::{Precision, mistake};

    fn refuse(rest: &str, options: Options) -> Result<unloop_core::TableModel> {
        Err(mistake!("{rest} in {:?}", options.precision))
    }
    register_model!("compiled", refuse, with options);
    Loader::new("added", |rest, options| refuse(rest, options).map(AnyModel::new)).add().unwrap();
    for name in ["compiled:a:b", "added:a:b"] {
        let error = crate::load(name, Options { precision: Precision::F32, ..Options::default() }).err();
        assert_eq!(error.unwrap().to_string(), format!("model {name}: a:b in F32"));
    }
}
