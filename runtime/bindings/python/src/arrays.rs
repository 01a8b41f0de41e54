//! NumPy arrays, through the buffer protocol.
#![expect(unsafe_code, reason = "a buffer is read in place")]

use pyo3::buffer::{ElementType, PyUntypedBuffer};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyFloat, PyInt, PyList, PyRange, PyTuple};
use spidercube::{Number, Scalar};
use spidercube_foreign::{Element, Fault, Kind, Values, ValuesMut};

/// Numbers that lie in a row in Python's memory, which cannot move while this lives.
pub struct Numbers(PyUntypedBuffer, Scalar);

impl Numbers {
    /// Those of `bytes`, or of anything that NumPy makes an array of.
    pub fn of(value: &Bound<'_, PyAny>) -> Result<Self, Fault> {
        static CONTIGUOUS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        check_unmasked(value)?;
        let py = value.py();
        let refuse = |cause: String| Kind::Type.because(format!("numbers belong, not {cause}"));
        let buffer = || {
            if value.is_instance_of::<PyBytes>() {
                return PyUntypedBuffer::get(value);
            }
            let array = CONTIGUOUS.import(py, "numpy", "ascontiguousarray")?.call1((value,))?;
            let array = unrounded(value, array)?;
            let kind = array.getattr(intern!(py, "dtype"))?;
            if kind.getattr(intern!(py, "isnative"))?.is_truthy()? {
                return PyUntypedBuffer::get(&array);
            }
            PyUntypedBuffer::get(
                &array.call_method1("astype", (kind.call_method1("newbyteorder", ("=",))?,))?,
            )
        };
        let buffer = buffer().map_err(|error| refuse(format!("{} ({error})", describe(value))))?;
        let scalar = match (ElementType::from_format(buffer.format()), buffer.item_size()) {
            (ElementType::Bool, _) => Scalar::Bool,
            (ElementType::SignedInteger { .. }, 1) => Scalar::I8,
            (ElementType::SignedInteger { .. }, 2) => Scalar::I16,
            (ElementType::SignedInteger { .. }, 4) => Scalar::I32,
            (ElementType::SignedInteger { .. }, 8) => Scalar::I64,
            (ElementType::UnsignedInteger { .. }, 1) => Scalar::U8,
            (ElementType::UnsignedInteger { .. }, 2) => Scalar::U16,
            (ElementType::UnsignedInteger { .. }, 4) => Scalar::U32,
            (ElementType::UnsignedInteger { .. }, 8) => Scalar::U64,
            (ElementType::Float { .. }, 4) => Scalar::F32,
            (ElementType::Float { .. }, 8) => Scalar::F64,
            _ => return Err(refuse(describe(value))),
        };
        Ok(Self(buffer, scalar))
    }

    /// Refuses another shape than a column's, behind `leading` dimensions. Flat numbers are only counted.
    pub fn with_shape(self, shape: &[usize], leading: usize) -> Result<Self, Fault> {
        match self.0.shape().get(leading..).unwrap_or_default() {
            own if own.len() > 1 && !shape.is_empty() && own != shape => {
                Err(Kind::Type.because(format!("the shape {shape:?} belongs, not {own:?}")))
            }
            _ => Ok(self),
        }
    }

    pub fn scalar(&self) -> Scalar {
        self.1
    }

    pub fn values(&self) -> Values<'_> {
        let bytes = match self.0.len_bytes() {
            0 => &[],
            // SAFETY: the buffer is contiguous, and stays exported while `self` lives.
            size => unsafe { std::slice::from_raw_parts(self.0.buf_ptr().cast(), size) },
        };
        Values(Element::Number(self.1), bytes)
    }
}

impl AsRef<[u8]> for Numbers {
    fn as_ref(&self) -> &[u8] {
        self.values().1
    }
}

/// `numpy.asarray`, but a list of integers from 0 to 2^64 − 1 stays one of integers, and masked values are refused.
#[pyfunction]
pub fn as_array<'py>(value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    static AS_ARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    check_unmasked(value).map_err(crate::errors::raise)?;
    unrounded(value, AS_ARRAY.import(value.py(), "numpy", "asarray")?.call1((value,))?)
}

/// NumPy's conversions drop a mask, which would make data of what lies under it.
pub fn check_unmasked(value: &Bound<'_, PyAny>) -> Result<(), Fault> {
    /// NumPy takes no deeper list, and one that holds itself has no end.
    const MOST_DIMENSIONS: u32 = 64;
    match is_masked(value, MOST_DIMENSIONS) {
        Ok(false) => Ok(()),
        Ok(true) => Err(Kind::Argument.because(
            "a value is masked; leave such values out, or choose what stands for them with `.filled()`",
        )),
        Err(error) => Err(Kind::Type.because(error)),
    }
}

fn is_masked(value: &Bound<'_, PyAny>, depth: u32) -> PyResult<bool> {
    static IS_MASKED: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = value.py();
    if depth == 0 || value.is_instance_of::<PyFloat>() || value.is_instance_of::<PyInt>() {
        return Ok(false);
    }
    if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
        let mut answers = value.try_iter()?.map(|item| is_masked(&item?, depth - 1));
        return answers.find(|answer| !matches!(answer, Ok(false))).unwrap_or(Ok(false));
    }
    Ok(value.hasattr(intern!(py, "mask"))?
        && IS_MASKED.import(py, "numpy.ma", "is_masked")?.call1((value,))?.is_truthy()?)
}

/// NumPy makes floats of integers that it takes partly for signed and partly for unsigned, as in `[1, 2**63]`.
fn unrounded<'py>(value: &Bound<'py, PyAny>, array: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let py = value.py();
    let is_plain = value.is_instance_of::<PyList>()
        || value.is_instance_of::<PyTuple>()
        || value.is_instance_of::<PyRange>();
    if !is_plain
        || !array.getattr(intern!(py, "dtype"))?.getattr(intern!(py, "kind"))?.eq(intern!(py, "f"))?
    {
        return Ok(array);
    }
    match value.extract::<Vec<u64>>() {
        Ok(integers) if !integers.is_empty() => to_array(py, &integers),
        _ => Ok(array),
    }
}

/// A value's type, for a message.
pub fn describe(value: &Bound<'_, PyAny>) -> String {
    let name = value.get_type().name().map_or_else(|_| "this".to_owned(), |name| format!("`{name}`"));
    value.getattr("dtype").map_or(name.clone(), |kind| format!("{name} of {kind}"))
}

fn dtype(scalar: Scalar) -> &'static str {
    match scalar {
        Scalar::Bool => "?",
        Scalar::I8 => "i1",
        Scalar::I16 => "i2",
        Scalar::I32 => "i4",
        Scalar::I64 => "i8",
        Scalar::U8 => "u1",
        Scalar::U16 => "u2",
        Scalar::U32 => "u4",
        Scalar::U64 => "u8",
        Scalar::F32 => "f4",
        Scalar::F64 => "f8",
    }
}

/// A new array of `count` numbers, all of which `fill` writes.
pub fn filled<'py>(
    py: Python<'py>,
    scalar: Scalar,
    count: usize,
    fill: impl FnOnce(ValuesMut<'_>) -> Result<(), Fault>,
) -> PyResult<Bound<'py, PyAny>> {
    static EMPTY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let array = EMPTY.import(py, "numpy", "empty")?.call1((count, dtype(scalar)))?;
    let buffer = PyUntypedBuffer::get(&array)?;
    let bytes = match buffer.len_bytes() {
        0 => &mut [],
        // SAFETY: the array is new, so it is contiguous and nobody else has it.
        size => unsafe { std::slice::from_raw_parts_mut(buffer.buf_ptr().cast(), size) },
    };
    fill(ValuesMut(Element::Number(scalar), bytes)).map_err(crate::errors::raise)?;
    Ok(array)
}

/// A NumPy copy of some numbers.
pub fn to_array<'py, T: Number>(py: Python<'py>, numbers: &[T]) -> PyResult<Bound<'py, PyAny>> {
    let values = Values(Element::Number(T::SCALAR), bytemuck::cast_slice(numbers));
    filled(py, T::SCALAR, numbers.len(), |room| values.copy_to(room))
}
