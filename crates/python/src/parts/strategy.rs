//! A Python class as a `Strategy`. Its state is kept pickled, so the engine can clone and drop it as any other.

use std::sync::Arc;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use serde_json::{Map, Value};
use unloop_core::{
    Candidates, Mask, Match, Needs, Path, Result, Rewinding, Role, Step, Strategy, Token, mistake,
};
use unloop_strategies::{Entry, schema_of};

use super::needs::needs_of;
use crate::errors::{call, from_json, hook, to_python};
use crate::views;

#[derive(Clone, Default, PartialEq)]
struct Pickled(Option<Arc<[u8]>>);

impl Pickled {
    fn new(state: &Bound<PyAny>) -> PyResult<Self> {
        Ok(Self(state.extract::<Option<&[u8]>>()?.map(Arc::from)))
    }

    fn bytes(&self) -> Option<&[u8]> {
        self.0.as_deref()
    }
}

impl std::fmt::Debug for Pickled {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let shown = call(|py| {
            Ok(py.import("unloop._state")?.call_method1("thaw", (self.bytes(),))?.repr()?.to_string())
        });
        out.write_str(&shown.unwrap_or_default())
    }
}

/// Those that the class has.
#[derive(FromPyObject)]
struct Hooks {
    start: Option<Py<PyAny>>,
    adjust: Option<Py<PyAny>>,
    mask: Option<Py<PyAny>>,
    accept: Option<Py<PyAny>>,
    may_end: Option<Py<PyAny>>,
    is_undecided: Option<Py<PyAny>>,
    lookahead: usize,
}

struct PythonStrategy {
    hooks: Hooks,
    needs: Needs,
    rewinding: Option<Rewinding>,
}

impl Strategy for PythonStrategy {
    type State = Pickled;

    fn role(&self) -> Role<'_> {
        self.rewinding.as_ref().map_or(Role::Shapes, Role::Detects)
    }

    fn needs(&self) -> Needs {
        self.needs.clone()
    }

    fn start(&self, path: &Path) -> Pickled {
        let Some(start) = &self.hooks.start else { return Pickled::default() };
        hook(|py| views::Path::lend(path, |path| Pickled::new(&start.bind(py).call1((path,))?)))
    }

    fn adjust(&self, state: &Pickled, path: &Path, next: &mut Candidates) {
        let Some(adjust) = &self.hooks.adjust else { return };
        hook(|py| {
            views::Candidates::lend(py, next, path.vocabulary().size(), |next| {
                views::Path::lend(path, |path| adjust.call1(py, (state.bytes(), path, next)).map(drop))
            })
        });
    }

    fn mask(&self, state: &Pickled) -> Option<Mask> {
        let mask = self.hooks.mask.as_ref()?;
        let allowed: Option<Vec<Token>> = hook(|py| mask.call1(py, (state.bytes(),))?.extract(py));
        allowed.as_deref().map(Mask::of)
    }

    fn accept(&self, state: &mut Pickled, path: &Path, step: &Step) -> Option<Match> {
        let accept = self.hooks.accept.as_ref()?;
        hook(|py| {
            let result = views::Path::lend(path, |path| {
                views::Step::lend(step, |step| accept.bind(py).call1((state.bytes(), path, step)))
            })?;
            let (new_state, found): (Bound<PyAny>, Bound<PyAny>) = result.extract()?;
            *state = Pickled::new(&new_state)?;
            if found.is_none() {
                return Ok(None);
            }
            match found.cast::<views::Match>() {
                Ok(found) if self.rewinding.is_some() => found.get().within(path).map(Some),
                Ok(_) => {
                    Err(PyTypeError::new_err("to report a Match, the class must extend unloop.Detector"))
                }
                Err(_) => Err(PyTypeError::new_err(format!(
                    "`accept` returns a Match or None, not {found:?}; change the state in place"
                ))),
            }
        })
    }

    fn may_end(&self, state: &Pickled, path: &Path) -> bool {
        let Some(may_end) = &self.hooks.may_end else { return true };
        hook(|py| views::Path::lend(path, |path| may_end.call1(py, (state.bytes(), path))?.is_truthy(py)))
    }

    fn lookahead(&self) -> usize {
        self.hooks.lookahead
    }

    fn is_undecided(&self, state: &Pickled) -> bool {
        let Some(is_undecided) = &self.hooks.is_undecided else { return false };
        hook(|py| is_undecided.call1(py, (state.bytes(),))?.is_truthy(py))
    }
}

/// Puts the keys that all detectors share in place of those of their names, and keeps any default that is set.
fn add_shared_keys(schema: &mut Value) {
    for (name, shared) in schema_of::<Rewinding>()["properties"].as_object().into_iter().flatten() {
        let own = std::mem::replace(&mut schema["properties"][name], shared.clone());
        if !own["default"].is_null() {
            schema["properties"][name]["default"] = own["default"].clone();
        }
    }
}

fn rewinding_of(values: &Map<String, Value>) -> Result<Rewinding> {
    serde_json::from_value(values.clone().into()).map_err(|error| mistake!("{error}"))
}

#[pyfunction]
pub fn add_strategy(
    py: Python,
    name: &str,
    schema: &str,
    is_detector: bool,
    part: Py<PyAny>,
) -> PyResult<()> {
    let mut schema = from_json(schema).map_err(to_python)?;
    if is_detector {
        add_shared_keys(&mut schema);
    }
    let maker = part.clone_ref(py);
    let entry = Entry::strategy_of_schema(name, schema, move |values, files, vocabulary| {
        let rewinding = is_detector.then(|| rewinding_of(values)).transpose()?;
        let hooks = super::hooks_of(&maker, values, files, vocabulary)?;
        call(|py| {
            Ok(PythonStrategy { hooks: hooks.extract(py)?, needs: needs_of(hooks.bind(py))?, rewinding })
        })
    });
    super::add(entry, part).map_err(to_python)
}
