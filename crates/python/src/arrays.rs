//! Rows of numbers, to and from NumPy.

use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyByteArray;

/// A new, writable array of float32.
pub fn to_array<'py>(py: Python<'py>, values: &[f32]) -> PyResult<Bound<'py, PyAny>> {
    static FROM_BUFFER: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let bytes = PyByteArray::new(py, bytemuck::cast_slice(values));
    FROM_BUFFER.import(py, "numpy", "frombuffer")?.call1((bytes, "float32"))
}

/// The array must be of float32.
pub fn from_array(array: &Bound<PyAny>) -> PyResult<Vec<f32>> {
    PyBuffer::get(array)?.to_vec(array.py())
}
