//! A collective as its caller describes it.

use crate::{Capabilities, Collective, Layout, Problem, ProblemError, Rank};

/// What to gather, and how. Counts and displacements are in elements, and every rank gives the
/// same ones.
///
/// ```
/// use gatherkit::exec::Call;
///
/// let call = Call::gatherv(&[2, 0, 1], 0).displacements(&[4, 0, 0]).algorithm("linear");
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Call<'a> {
    pub(super) shape: Shape,
    counts: &'a [usize],
    displacements: Option<&'a [usize]>,
    pub(super) algorithm: &'a str,
}

/// The part of a call that borrows nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Shape {
    pub(super) collective: Collective,
    /// Absent when each rank has a count of its own.
    count: Option<usize>,
    pub(super) root: Rank,
    pub(super) in_place: bool,
    /// Whether its blocks are the lengths for another call. No caller's allgather may pair with it.
    pub(super) tells_lengths: bool,
}

impl<'a> Call<'a> {
    fn new(collective: Collective, count: Option<usize>, counts: &'a [usize], root: Rank) -> Self {
        Self {
            shape: Shape {
                collective,
                count,
                root,
                in_place: false,
                tells_lengths: false,
            },
            counts,
            displacements: None,
            algorithm: "auto",
        }
    }

    /// `count` elements from every rank, to `root`.
    pub fn gather(count: usize, root: impl Into<Rank>) -> Self {
        Self::new(Collective::Gather, Some(count), &[], root.into())
    }

    /// `counts[r]` elements from rank `r`, to `root`.
    pub fn gatherv(counts: &'a [usize], root: impl Into<Rank>) -> Self {
        Self::new(Collective::Gather, None, counts, root.into())
    }

    /// `count` elements from every rank, to every rank.
    pub fn allgather(count: usize) -> Self {
        Self::new(Collective::Allgather, Some(count), &[], Rank::new(0))
    }

    /// `counts[r]` elements from rank `r`, to every rank.
    pub fn allgatherv(counts: &'a [usize]) -> Self {
        Self::new(Collective::Allgather, None, counts, Rank::new(0))
    }

    /// Says where each rank's block starts in the output. By default they are packed in rank
    /// order. Gaps are left untouched.
    pub fn displacements(mut self, displacements: &'a [usize]) -> Self {
        self.displacements = Some(displacements);
        self
    }

    /// Says that a rank with an output has its own block there already. Its input is ignored.
    pub fn in_place(mut self, in_place: bool) -> Self {
        self.shape.in_place = in_place;
        self
    }

    /// Names the algorithm, as `NAME` or `NAME:key=value,...`. The default is `auto`.
    pub fn algorithm(mut self, algorithm: &'a str) -> Self {
        self.algorithm = algorithm;
        self
    }

    pub(super) fn problem(
        &self,
        element: usize,
        layout: &Layout,
        capabilities: Capabilities,
    ) -> Result<Problem, ProblemError> {
        let bytes = |&elements: &usize| (elements as u64).saturating_mul(element as u64);
        let table = |elements: &[usize]| elements.iter().map(bytes).collect::<Vec<_>>();
        let mut builder = Problem::builder(self.shape.collective, layout.clone())
            .root(self.shape.root)
            .in_place(self.shape.in_place)
            .capabilities(capabilities);
        builder = match self.shape.count {
            Some(count) => builder.bytes(bytes(&count)),
            None => builder.counts(table(self.counts)),
        };
        if let Some(displacements) = self.displacements {
            builder = builder.displacements(table(displacements));
        }
        builder.build()
    }
}

/// A call and its element size, kept to recognise it when it comes again.
#[derive(Debug)]
pub(super) struct Key {
    shape: Shape,
    element: usize,
    counts: Box<[usize]>,
    displacements: Option<Box<[usize]>>,
    algorithm: Box<str>,
}

impl Key {
    pub(super) fn new(call: &Call, element: usize) -> Self {
        Self {
            shape: call.shape,
            element,
            counts: call.counts.into(),
            displacements: call.displacements.map(Box::from),
            algorithm: call.algorithm.into(),
        }
    }

    #[inline(always)]
    pub(super) fn matches(&self, call: &Call, element: usize) -> bool {
        (self.shape, self.element) == (call.shape, element)
            && self.counts.iter().eq(call.counts)
            && self.displacements.as_deref() == call.displacements
            && *self.algorithm == *call.algorithm
    }
}
