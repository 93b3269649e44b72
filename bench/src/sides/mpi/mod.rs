//! The host MPI as a contender, and fabcoll's preload layer in its place.
//!
//! Where both neighbours along a dimension are one rank, MPIs differ on the order of its two blocks, so their
//! neighbourhood collectives may deliver either.

mod collective;
mod messages;
mod requests;

use anyhow::{Context, Result, ensure};
use fabcoll::raw::ElementType;
use fabcoll::{Collective, Op};
use fabcoll_host_mpi::{Basic, Comm, Library, Operator};

use crate::cli::Options;
use crate::host_mpi::{HostMpi, MpiOptions};
use crate::method::{Contender, Shape};

impl HostMpi {
    /// The MPI's call, or with a Cartesian `grid` its two ways to exchange a halo.
    pub fn contenders<'a>(
        &'a self,
        shape: &'a Shape,
        op: Op,
        grid: Option<Comm>,
    ) -> Result<Vec<Contender<'a>>> {
        let whole = self.collective(&self.library, &self.name, shape, in_mpi(op), grid)?;
        let Some(grid) = grid else { return Ok(vec![whole]) };
        let by_messages = messages::contender(&self.mpi, &self.library, grid, &self.name, shape)?;
        let named = |way: String, contender: Contender<'a>| Contender {
            name: format!("{} {way}", self.name),
            way: Some(way),
            ..contender
        };
        let (collective, mode) = (shape.case.collective, shape.case.mode);
        Ok(vec![
            named(collective::function_name(collective, mode), whole),
            named(messages::way(mode).into(), by_messages),
        ])
    }

    /// fabcoll as an MPI program calls it, if the preload layer is loaded.
    pub fn layer<'a>(
        &'a self,
        shape: &'a Shape,
        op: Op,
        grid: Option<Comm>,
    ) -> Result<Option<Contender<'a>>> {
        self.layer.as_ref().map(|layer| self.collective(layer, "fabcoll", shape, op, grid)).transpose()
    }

    fn collective<'a>(
        &'a self,
        library: &Library,
        name: &str,
        shape: &'a Shape,
        op: Op,
        grid: Option<Comm>,
    ) -> Result<Contender<'a>> {
        let comm = grid.unwrap_or(self.mpi.world());
        let contender = collective::contender(&self.mpi, library, comm, name, shape, op)?;
        Ok(Contender { may_cross: grid.is_some(), ..contender })
    }
}

/// Refuses what `compare` cannot ask of an MPI, before one is started.
pub fn check_mpi_can(options: &Options, mpi_options: &MpiOptions) -> Result<()> {
    let op = options.op;
    ensure!(
        mpi_options.preload.is_none() || in_mpi(op) == op,
        "MPI has no {op}, so --preload cannot time one"
    );
    ensure!(
        mpi_options.preload.is_none() || !options.collectives.contains(&Collective::Sendrecv),
        "the preload layer leaves MPI_Sendrecv to the MPI, so --preload cannot time sendrecv"
    );
    basic(options.element_type).map(drop)
}

/// The operator itself, or the plain sum for one that MPI lacks.
pub fn in_mpi(op: Op) -> Op {
    if operator(op) == Operator::Sum { Op::Sum } else { op }
}

fn operator(op: Op) -> Operator {
    match op {
        Op::Product => Operator::Product,
        Op::Min => Operator::Min,
        Op::Max => Operator::Max,
        Op::BitAnd => Operator::BitAnd,
        Op::BitOr => Operator::BitOr,
        Op::BitXor => Operator::BitXor,
        Op::LogicalAnd => Operator::LogicalAnd,
        Op::LogicalOr => Operator::LogicalOr,
        Op::LogicalXor => Operator::LogicalXor,
        _ => Operator::Sum,
    }
}

fn basic(element: ElementType) -> Result<Basic> {
    let basic = match element {
        ElementType::I8 => Some(Basic::I8),
        ElementType::I16 => Some(Basic::I16),
        ElementType::I32 => Some(Basic::I32),
        ElementType::I64 => Some(Basic::I64),
        ElementType::U8 => Some(Basic::U8),
        ElementType::U16 => Some(Basic::U16),
        ElementType::U32 => Some(Basic::U32),
        ElementType::U64 => Some(Basic::U64),
        ElementType::F32 => Some(Basic::F32),
        ElementType::F64 => Some(Basic::F64),
        _ => None,
    };
    basic.with_context(|| format!("MPI has no {element}; time that type without compare"))
}
