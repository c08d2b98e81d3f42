//! A machine in memory.

use gatherkit_sim::Machine;
use pyo3::prelude::*;

use crate::detached;

/// The value behind `gatherkit.Machine`.
#[pyclass(frozen, module = "gatherkit._native")]
pub(crate) struct Model(pub(crate) Machine);

#[pymethods]
impl Model {
    #[staticmethod]
    fn load(py: Python<'_>, name: &str) -> PyResult<Self> {
        detached(py, || Machine::load(name).map(Self))
    }

    #[staticmethod]
    fn from_toml(py: Python<'_>, text: &str) -> PyResult<Self> {
        detached(py, || Machine::from_toml(text).map(Self))
    }

    fn changed(&self, py: Python<'_>, settings: Vec<(String, String)>) -> PyResult<Self> {
        let mut machine = self.0.clone();
        detached(py, move || {
            machine.set_all(settings).map(|()| Self(machine))
        })
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn job(&self) -> (usize, usize) {
        (self.0.nodes(), self.0.ranks_per_node())
    }

    fn get(&self, key: &str) -> Option<f64> {
        self.0.get(key)
    }

    fn unit(&self, key: &str) -> Option<&'static str> {
        self.0.unit_of(key)
    }

    fn to_toml(&self) -> String {
        self.0.to_toml()
    }

    fn save(&self, path: std::path::PathBuf) -> PyResult<()> {
        Ok(gatherkit_sim::results::write_file(&path, self.0.to_toml())?)
    }
}
