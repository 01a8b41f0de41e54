//! The types of a C program's variables.

use std::ffi::{c_int, c_void};

use spidercube::Scalar;
use spidercube_c_boundary as boundary;
use spidercube_foreign::{Element, Kind, Values, ValuesMut};

use crate::status::Result;

/// `bool`
pub const SPC_BOOL: c_int = 1;
/// `int8_t`
pub const SPC_I8: c_int = 2;
/// `int16_t`
pub const SPC_I16: c_int = 3;
/// `int32_t`
pub const SPC_I32: c_int = 4;
/// `int64_t`
pub const SPC_I64: c_int = 5;
/// `uint8_t`, as in a `bytes` column
pub const SPC_U8: c_int = 6;
/// `uint16_t`
pub const SPC_U16: c_int = 7;
/// `uint32_t`
pub const SPC_U32: c_int = 8;
/// `uint64_t`
pub const SPC_U64: c_int = 9;
/// `float`
pub const SPC_F32: c_int = 10;
/// `double`
pub const SPC_F64: c_int = 11;
/// `char`: UTF-8, counted in bytes and with no NUL at its end
pub const SPC_TEXT: c_int = 12;

#[inline]
fn element(kind: c_int) -> Result<Element> {
    Ok(Element::Number(match kind {
        SPC_BOOL => Scalar::Bool,
        SPC_I8 => Scalar::I8,
        SPC_I16 => Scalar::I16,
        SPC_I32 => Scalar::I32,
        SPC_I64 => Scalar::I64,
        SPC_U8 => Scalar::U8,
        SPC_U16 => Scalar::U16,
        SPC_U32 => Scalar::U32,
        SPC_U64 => Scalar::U64,
        SPC_F32 => Scalar::F32,
        SPC_F64 => Scalar::F64,
        SPC_TEXT => return Ok(Element::Text),
        _ => return Err(Kind::Type.because(format!("{kind} is no type; use one such as SPC_F64")).into()),
    }))
}

#[inline]
pub(crate) unsafe fn given<'a>(kind: c_int, values: *const c_void, count: usize) -> Result<Values<'a>> {
    let element = element(kind)?;
    Ok(Values(element, unsafe {
        boundary::slice(values.cast(), count.saturating_mul(element.width()), "values")
    }?))
}

#[inline]
pub(crate) unsafe fn room<'a>(kind: c_int, values: *mut c_void, count: usize) -> Result<ValuesMut<'a>> {
    let element = element(kind)?;
    let bytes = count.saturating_mul(element.width());
    Ok(ValuesMut(element, unsafe { boundary::slice_mut(values.cast(), bytes, "values") }?))
}
