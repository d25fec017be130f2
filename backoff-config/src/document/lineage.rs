//! Orders things that extend one another, in linear time and without recursion.

use crate::limits::MAX_ANCESTORS;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Lineage {
    /// Parents before their children. It leaves out the faults below, and what descends from them.
    pub(super) order: Vec<usize>,
    /// In each, a member extends the next, and the last extends the first.
    pub(super) cycles: Vec<Vec<usize>>,
    /// Those with just one ancestor too many.
    pub(super) too_deep: Vec<usize>,
}

#[derive(Clone, Copy)]
enum Mark {
    Unseen,
    /// At this position in the path being climbed.
    OnPath(usize),
    Ancestors(usize),
    Faulty,
}

impl Lineage {
    pub(super) fn of(count: usize, parent_of: impl Fn(usize) -> Option<usize>) -> Self {
        let (mut lineage, mut marks) = (Self::default(), vec![Mark::Unseen; count]);
        let mut path = Vec::new();
        for start in 0..count {
            let mut next = Some(start);
            // The ancestors of the last node on the path, unless it descends from a fault.
            let mut ancestors = loop {
                let Some(node) = next else { break Some(0) };
                match marks[node] {
                    Mark::Unseen => marks[node] = Mark::OnPath(path.len()),
                    Mark::OnPath(position) => {
                        lineage.cycles.push(path[position..].to_vec());
                        break None;
                    }
                    Mark::Ancestors(count) => break Some(count + 1),
                    Mark::Faulty => break None,
                }
                path.push(node);
                next = parent_of(node);
            };
            while let Some(node) = path.pop() {
                if ancestors.take_if(|count| *count > MAX_ANCESTORS).is_some() {
                    lineage.too_deep.push(node);
                }
                marks[node] = ancestors.map_or(Mark::Faulty, Mark::Ancestors);
                if let Some(count) = &mut ancestors {
                    lineage.order.push(node);
                    *count += 1;
                }
            }
        }
        lineage
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lineage(parents: &[Option<usize>]) -> Lineage {
        Lineage::of(parents.len(), |node| parents[node])
    }

    #[test]
    fn parents_come_first() {
        assert_eq!(lineage(&[Some(2), None, Some(1), Some(1)]).order, [1, 2, 0, 3]);
    }

    #[test]
    fn a_cycle_is_found_once_without_its_descendants() {
        let found = lineage(&[Some(1), Some(2), Some(1), Some(0), None]);
        assert_eq!(found, Lineage { order: vec![4], cycles: vec![vec![1, 2]], too_deep: vec![] });
    }

    #[test]
    fn a_long_chain_is_one_fault_from_either_end() {
        let count = 100_000;
        assert_eq!(Lineage::of(count, |node| node.checked_sub(1)).too_deep, [33]);
        let reversed = Lineage::of(count, |node| Some(node + 1).filter(|&next| next < count));
        assert_eq!(reversed.too_deep, [count - 34]);
    }
}
