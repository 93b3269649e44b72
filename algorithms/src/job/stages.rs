//! The geometry of each phase, in plans that learn lengths as they run.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Flaw, FlawKind, Part, Wiring};
use crate::plan::{Geometry, LENGTH_BYTES, LengthMismatch, Operand, Portion, Span};

/// One rank's geometry for each [`Portion`].
pub(super) struct Stages {
    pub lengths: Geometry,
    pub short: Geometry,
    pub long: Geometry,
}

/// By rank. There are none where the call's own geometry serves all phases.
pub(super) fn geometries(wiring: &Wiring) -> Result<Vec<Option<Stages>>, Flaw> {
    let parts = &wiring.job.parts;
    let mut tables: Vec<_> = parts.iter().map(announced).collect();
    exchange_lengths(wiring, &mut tables);
    let of_rank = |(rank, (Part { plan, geometry, .. }, table)): (usize, (&Part, Vec<u8>))| {
        let Some(relay) = &plan.relay else { return Ok(None) };
        let mut geometry = geometry.clone();
        geometry.enter(plan, 0);
        geometry.learn(relay, &table).map_err(|LengthMismatch { sender, sent, expected }| {
            let detail = format!("it expects {expected} bytes of rank {sender} and is told of {sent}");
            FlawKind::Length.on_rank(rank, detail)
        })?;
        let [lengths, short, long] = [0, 1, 2].map(|phase| {
            geometry.enter(plan, phase);
            geometry.clone()
        });
        Ok(Some(Stages { lengths, short, long }))
    };
    parts.iter().zip(tables).enumerate().map(of_rank).collect()
}

fn announced(Part { plan, geometry, .. }: &Part) -> Vec<u8> {
    let Some(relay) = &plan.relay else { return Vec::new() };
    let mut table = vec![0; plan.scratch[0].copies as usize * LENGTH_BYTES];
    geometry.announce(relay, &mut table);
    table
}

/// Runs the steps that move lengths, each rank's in order, as far as they get.
fn exchange_lengths(wiring: &Wiring, tables: &mut [Vec<u8>]) {
    let steps = |(part, phases): (&Part, &Vec<Range<usize>>)| match part.plan.phases.first() {
        Some(phase) if phase.portion == Portion::Lengths => phases[0].clone(),
        _ => 0..0,
    };
    let mut left: Vec<_> = wiring.job.parts.iter().zip(&wiring.phases).map(steps).collect();
    let (mut in_flight, mut has_moved) = (FxHashMap::<usize, Vec<u8>>::default(), true);
    while std::mem::take(&mut has_moved) {
        for (left, table) in left.iter_mut().zip(&mut *tables) {
            for node in &wiring.nodes[left.clone()] {
                let value = match node.step.sources[0].local() {
                    Some(spans) => Some(bytes_of(spans).map(|at| table[at]).collect()),
                    None => in_flight.remove(&(node.incoming[0] as usize)),
                };
                let Some(value) = value else { break };
                for spans in node.step.destinations.iter().filter_map(Operand::local) {
                    bytes_of(spans).zip(&value).for_each(|(at, byte)| table[at] = *byte);
                }
                in_flight.extend(node.outgoing.clone().map(|link| (link, value.clone())));
                (left.start, has_moved) = (left.start + 1, true);
            }
        }
    }
}

fn bytes_of(spans: &[Span]) -> impl Iterator<Item = usize> {
    let byte = |block: u32| block as usize * LENGTH_BYTES;
    spans.iter().flat_map(move |span| byte(span.first)..byte(span.first + span.count))
}
