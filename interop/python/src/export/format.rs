//! The format strings of the buffer protocol, which extend those of Python's `struct`.

use fabcoll::raw::ElementType::{self, *};

use super::Element;

/// The marks of this machine's byte order.
const NATIVE: &[u8] = if cfg!(target_endian = "little") { b"@=^<" } else { b"@=^>!" };

pub fn element(format: &[u8], size: usize) -> Result<Element, &'static str> {
    let bare =
        format.split_first().filter(|(mark, _)| NATIVE.contains(mark)).map_or(format, |(_, rest)| rest);
    if let Some(number) = number(bare, size) {
        return Ok(Element::Number(number));
    }
    // The names of a record's fields stand between colons.
    let codes = format.split(|byte| *byte == b':').step_by(2).flatten();
    let codes: Vec<u8> = codes.copied().filter(|code| !NATIVE.contains(code)).collect();
    if codes.contains(&b'O') {
        return Err("it holds Python objects, which mean nothing in another process");
    }
    if size == 0 {
        return Err("its elements have no bytes");
    }
    let other = || Element::Other { name: format!("format '{}'", String::from_utf8_lossy(format)), size };
    Ok(pair(&codes, size).map_or_else(other, Element::Number))
}

fn number(code: &[u8], size: usize) -> Option<ElementType> {
    let candidates: &[_] = match code {
        [b'b' | b'h' | b'i' | b'l' | b'q' | b'n'] => &[I8, I16, I32, I64],
        [b'B' | b'H' | b'I' | b'L' | b'Q' | b'N'] => &[U8, U16, U32, U64],
        [b'e' | b'f' | b'd'] => &[F16, F32, F64],
        b"Zf" | b"Zd" | b"F" | b"D" => &[Complex32, Complex64],
        b"?" => &[Bool],
        _ => &[],
    };
    candidates.iter().copied().find(|candidate| candidate.size() == size)
}

/// A record of a value and an index, laid out as C would.
fn pair(codes: &[u8], size: usize) -> Option<ElementType> {
    let mut fields = codes.strip_prefix(b"T{")?.strip_suffix(b"}")?;
    while let Some(unpadded) = fields.strip_suffix(b"x") {
        fields = unpadded;
    }
    let pair = match fields {
        b"fi" => FloatInt,
        b"di" => DoubleInt,
        b"li" | b"qi" => LongInt,
        b"ii" => TwoInt,
        b"hxxi" => ShortInt,
        b"ff" => TwoReal,
        b"dd" => TwoDouble,
        _ => return None,
    };
    (pair.size() == size).then_some(pair)
}
