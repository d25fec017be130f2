//! A seed gives the waits that it gave in every release. Release 0.2 wrote `waits.txt`; never edit it.

mod waits;

#[test]
fn seeded_waits_are_those_of_the_release() {
    let released: Vec<_> = include_str!("waits.txt").lines().collect();
    let lines = waits::lines();
    for (line, released) in lines.iter().zip(&released) {
        assert_eq!(line, released);
    }
    assert_eq!(lines.len(), released.len());
}
