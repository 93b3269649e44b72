//! The values of options, as people type them.

use anyhow::{Context, Result, anyhow, bail, ensure};
use fabcoll::raw::ElementType;
use fabcoll::tools::parse_size;
use fabcoll::{Collective, Op};

use crate::method::{OPERATORS, TYPES};

const LARGEST_SIZE: usize = 64 << 30;
/// Where a range ends if it does not say, as in OSU's benchmarks.
const USUAL_LAST: usize = 1 << 20;

/// One entry of `--sizes`.
#[derive(Clone, Copy, Debug)]
pub enum Sizes {
    One(usize),
    Range { first: usize, last: usize, factor: usize },
}

impl Sizes {
    pub fn parse(text: &str) -> Result<Self> {
        let or = |text: &str, usual| if text.trim().is_empty() { Ok(usual) } else { parse_bytes(text) };
        let (first, last, factor) = match Vec::from_iter(text.split(':'))[..] {
            [one] => return parse_bytes(one).map(Self::One),
            [first, last] => (first, last, "2"),
            [first, last, factor] => (first, last, factor),
            _ => bail!("write a range like 8:64M, or like 8:64M:4"),
        };
        let (first, last) = (or(first, 1)?, or(last, USUAL_LAST)?);
        ensure!(first <= last, "a range runs from the smaller size to the larger");
        let factor = factor.trim().parse().ok().filter(|factor| *factor >= 2);
        Ok(Self::Range {
            first,
            last,
            factor: factor.context("a range's factor is a whole number from 2 on")?,
        })
    }

    /// A range leaves out the sizes that hold less than one value.
    pub fn of(self, element: ElementType) -> Result<Vec<usize>> {
        let width = element.size();
        let sizes = match self {
            Self::One(bytes) => vec![bytes],
            Self::Range { first, last, factor } => {
                let next = |&bytes: &usize| bytes.checked_mul(factor).map(|next| next.max(width));
                let all = std::iter::successors(Some(first), next).take_while(|&bytes| bytes <= last);
                all.filter(|&bytes| bytes == 0 || bytes >= width).collect()
            }
        };
        ensure!(
            !sizes.is_empty() && sizes.iter().all(|bytes| bytes.is_multiple_of(width)),
            "bad --sizes: the values are {element}, so use a multiple of {width} bytes"
        );
        Ok(sizes)
    }
}

fn parse_bytes(text: &str) -> Result<usize> {
    let bytes = parse_size(text)?;
    ensure!(bytes <= LARGEST_SIZE, "the largest size is {}G", LARGEST_SIZE >> 30);
    Ok(bytes)
}

pub fn parse_message_size(text: &str) -> Result<usize> {
    let bytes = parse_bytes(text)?;
    ensure!(bytes > 0, "an empty message has no bandwidth");
    Ok(bytes)
}

pub fn parse_factor(text: &str) -> Result<f64> {
    let factor = text.trim().trim_end_matches(['x', 'X']).trim().parse::<f64>().ok();
    factor.filter(|factor| *factor > 1.0 && factor.is_finite()).context("write a number above 1, like 1.5")
}

pub fn parse_collectives(text: &str) -> Result<Vec<Collective>> {
    let named = |name: &str| match name.trim().to_lowercase().as_str() {
        "all" => Ok(Collective::GLOBAL.to_vec()),
        "halo" => {
            Ok(Collective::ALL.iter().copied().filter(|collective| collective.follows_graph()).collect())
        }
        _ => Ok(vec![name.parse()?]),
    };
    Ok(text.split(',').map(named).collect::<Result<Vec<_>>>()?.concat())
}

pub fn parse_grid(text: &str) -> Result<Vec<usize>> {
    let lengths = text.split(['x', 'X', ',']).map(|length| length.trim().parse().ok());
    lengths.collect::<Option<_>>().context("write the ranks along each dimension, like 4x2; a 0 is chosen")
}

/// In lower case, with `_` between words, and without MPI's prefix.
fn canonical(text: &str) -> String {
    let name = text.trim().to_lowercase().replace(['-', ' '], "_");
    name.trim_start_matches("mpi_").to_string()
}

pub fn parse_type(text: &str) -> Result<ElementType> {
    let name = canonical(text);
    let name = match name.trim_end_matches("_t") {
        "char" => "i8".into(),
        "byte" => "u8".into(),
        "short" => "i16".into(),
        "int" => "i32".into(),
        "unsigned" => "u32".into(),
        "long" | "long_long" => "i64".into(),
        "half" => "f16".into(),
        "float" => "f32".into(),
        "double" => "f64".into(),
        sized => sized.replace("uint", "u").replace("int", "i").replace("float", "f"),
    };
    let found = TYPES.into_iter().find(|element| element.name() == name);
    found.with_context(|| format!("choose from {}", TYPES.map(ElementType::name).join(", ")))
}

pub fn parse_op(text: &str) -> Result<Op> {
    let name = canonical(text);
    let name = match name.as_str() {
        "prod" => "product".into(),
        "band" | "bor" | "bxor" => format!("bit_{}", &name[1..]),
        "land" | "lor" | "lxor" => format!("logical_{}", &name[1..]),
        _ => name,
    };
    let found = OPERATORS.into_iter().find(|op| op.name() == name);
    found.with_context(|| format!("choose from {}", OPERATORS.map(spelling).join(", ")))
}

pub fn spelling(op: Op) -> String {
    op.name().replace('_', "-")
}

/// As a share of 1.
pub fn parse_percentage(text: &str) -> Result<f64> {
    let percent = text.trim().strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    let percent = percent.filter(|percent| *percent > 0.0 && *percent <= 100.0);
    Ok(percent.context("write a percentage above 0 and up to 100, like 5%")? / 100.0)
}

/// Bits per second.
pub fn parse_rate(text: &str) -> Result<f64> {
    let text = text.trim().to_lowercase();
    let rate = [("gbit", 1e9), ("mbit", 1e6), ("kbit", 1e3)].into_iter().find_map(|(unit, scale)| {
        Some(text.trim_end_matches("/s").strip_suffix(unit)?.trim().parse::<f64>().ok()? * scale)
    });
    rate.filter(|rate| (1e3..=1e13).contains(rate))
        .ok_or_else(|| anyhow!("write a rate from 1kbit to 10000gbit, like 100mbit"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_grow_by_their_factor_and_start_at_one_value() {
        let sizes = |text| Sizes::parse(text).and_then(|sizes| sizes.of(ElementType::F32)).unwrap();
        assert_eq!(sizes("8:64"), [8, 16, 32, 64]);
        assert_eq!(sizes(" 1k : 100 KiB : 8 "), [1024, 8192, 65536]);
        assert_eq!([sizes("1:16"), sizes(":16")], [[4, 8, 16]; 2]);
        assert_eq!(sizes("0:8"), [0, 4, 8]);
        assert_eq!(sizes("512K:"), [512 << 10, 1 << 20]);
        assert_eq!(sizes("64G:64G:18446744073709551615"), [64 << 30]);
    }

    #[test]
    fn types_and_operators_take_the_names_of_c_and_mpi() {
        use ElementType::*;
        let types = ["F64", " mpi_float", "MPI_UINT16_T", "int", "bfloat16", "long long", "mpi_char"];
        assert_eq!(types.map(|text| parse_type(text).unwrap()), [F64, F32, U16, I32, Bf16, I64, I8]);
        let ops = ["MPI_BXOR", "exact_sum", "Exact-Sum", "prod"].map(|text| parse_op(text).unwrap());
        assert_eq!(ops, [Op::BitXor, Op::ExactSum, Op::ExactSum, Op::Product]);
    }
}
