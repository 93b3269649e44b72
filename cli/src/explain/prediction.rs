//! What selection makes of a call.

use std::error::Error;

use fabcoll_algorithms::{Choice, Collective, Layout, Model, OperatorClass, Problem, Selector, lower_bound};

/// No machine has a buffer this large, and sums of such sizes still fit in a word.
const MOST_BYTES: usize = 1 << 50;

/// A call in which all blocks are equally long.
pub struct Question<'a> {
    /// Has the call's true sizes, even where its ranks would not know them all.
    pub problem: Problem<'a>,
}

impl<'a> Question<'a> {
    /// `size` is the length of the vector or of one block.
    pub fn new(
        collective: Collective,
        layout: &'a Layout,
        root: usize,
        operator: OperatorClass,
        element: usize,
        size: usize,
    ) -> Result<Self, String> {
        if !size.is_multiple_of(element) {
            return Err(format!(
                "{size} B is not a whole number of {element} B elements; change --size or --element"
            ));
        }
        let bytes = size.saturating_mul(if collective.has_vector() || collective.follows_graph() {
            1
        } else {
            layout.ranks()
        });
        if bytes > MOST_BYTES {
            return Err("a buffer of this call would exceed 1 PiB; give a smaller --size".into());
        }
        Ok(Self {
            problem: Problem { collective, layout, root, operator, element, bytes, largest_block: size },
        })
    }

    /// As the engine hands it to selection.
    fn as_selected(&self, selector: &Selector) -> Problem<'a> {
        let known =
            |bytes| if self.problem.collective.has_private_counts() { 0 } else { selector.size_class(bytes) };
        Problem {
            bytes: known(self.problem.bytes),
            largest_block: known(self.problem.largest_block),
            ..self.problem
        }
    }
}

/// Times are in seconds.
pub struct Prediction {
    pub chosen: Choice,
    pub is_forced: bool,
    /// Fastest first.
    pub candidates: Vec<Choice>,
    pub lower_bound: f64,
    pub simulated: Option<f64>,
    pub model: Model,
}

impl Prediction {
    pub fn new(question: &Question, selector: &Selector) -> Result<Self, Box<dyn Error>> {
        let (selected, problem) = (question.as_selected(selector), &question.problem);
        let at_true_size = |choice: Choice| Choice { seconds: selector.seconds(&choice, problem), ..choice };
        let chosen = at_true_size(selector.select(&selected)?);
        let mut candidates: Vec<_> = selector.candidates(&selected).into_iter().map(at_true_size).collect();
        if !candidates.contains(&chosen) {
            candidates.push(chosen);
        }
        candidates.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        let is_forced = selector.forced.get(selected.collective).is_some();
        Ok(Self {
            chosen,
            is_forced,
            candidates,
            lower_bound: lower_bound(problem, &selector.model),
            simulated: None,
            model: selector.model.clone(),
        })
    }
}
