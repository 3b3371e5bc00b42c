//! A Python class as a search's `Score`.

use pyo3::prelude::*;
use unloop_core::{Branch, Measures, Needs, Score, complete_text};
use unloop_strategies::Entry;

use crate::errors::{call, from_json, hook, to_python};

struct PythonScore(Py<PyAny>);

impl Score for PythonScore {
    fn needs(&self) -> Needs {
        Needs { one_thread: true, ..Needs::measuring(Measures::LOG_PROBABILITY) }
    }

    async fn score(&self, texts: Vec<&mut Branch>) -> Vec<f64> {
        let fields = |text: &&mut Branch| {
            let log_probability: f64 = text.records().map(|record| record.log_probability()).sum();
            let prompt = String::from_utf8_lossy(text.text_of(0..text.prompt_len())).into_owned();
            let output = String::from_utf8_lossy(complete_text(text.output_text())).into_owned();
            (output, text.output().to_vec(), prompt, text.has_ended(), log_probability)
        };
        let texts: Vec<_> = texts.iter().map(fields).collect();
        hook(|py| self.0.call1(py, (texts,))?.extract(py))
    }
}

#[pyfunction]
pub fn add_score(py: Python, name: &str, schema: &str, part: Py<PyAny>) -> PyResult<()> {
    let maker = part.clone_ref(py);
    let entry = Entry::score_of_schema(
        name,
        from_json(schema).map_err(to_python)?,
        move |values, files, vocabulary| {
            let hooks = super::hooks_of(&maker, values, files, vocabulary)?;
            call(|py| hooks.getattr(py, "score")).map(PythonScore)
        },
    );
    super::add(entry, part).map_err(to_python)
}
