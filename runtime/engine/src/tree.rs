//! One rank's place in the tree over some of the job's ranks, and waves of values that run up it.

use std::collections::BTreeMap;

use spidercube_topology::{Members, Rank};

use crate::message::Message;
use crate::post::Post;

#[derive(Clone, Debug, Default)]
pub(crate) struct Tree {
    pub parent: Option<Rank>,
    pub children: Vec<Rank>,
}

impl Tree {
    pub fn new(members: &Members, position: usize) -> Self {
        Self { parent: members.parent(position), children: members.children(position) }
    }

    pub fn edges(&self) -> impl Iterator<Item = Rank> {
        self.parent.into_iter().chain(self.children.iter().copied())
    }

    pub fn pass_down(&self, message: &Message, post: &mut Post) {
        post.send_to_each(&self.children, message);
    }

    /// Sends the sum of this rank's subtree to its parent. The root gets it back, as the total.
    pub fn pass_up<T>(&self, sum: T, message: impl FnOnce(T) -> Message, post: &mut Post) -> Option<T> {
        let Some(parent) = self.parent else { return Some(sum) };
        post.send(parent, message(sum));
        None
    }
}

/// What a [`Wave`] carries.
pub(crate) trait Term {
    fn add(&mut self, other: Self);
}

impl Term for () {
    fn add(&mut self, (): Self) {}
}

impl<T> Term for Vec<T> {
    fn add(&mut self, other: Self) {
        self.extend(other);
    }
}

/// Collects one term from this rank and one from each child, and is then ready for the next wave.
pub(crate) struct Wave<T>(BTreeMap<Rank, T>);

impl<T> Default for Wave<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Term> Wave<T> {
    /// Gives the sum once this was the last term. They add up by rank, so timing does not change a bit.
    pub fn add(&mut self, from: Rank, term: T, tree: &Tree) -> Option<T> {
        self.0.insert(from, term);
        let terms = (self.0.len() > tree.children.len()).then(|| std::mem::take(&mut self.0))?;
        terms.into_values().reduce(|mut sum, term| {
            sum.add(term);
            sum
        })
    }

    /// [`add`](Self::add), and then [`Tree::pass_up`].
    pub fn climb(
        &mut self,
        (from, term): (Rank, T),
        tree: &Tree,
        message: impl FnOnce(T) -> Message,
        post: &mut Post,
    ) -> Option<T> {
        tree.pass_up(self.add(from, term, tree)?, message, post)
    }

    #[inline]
    pub fn lacks_one_term(&self, tree: &Tree) -> bool {
        self.0.len() == tree.children.len()
    }
}
