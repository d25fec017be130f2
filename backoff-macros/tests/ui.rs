//! Each mistake gives one error, on the offending token, that says what to write.

#[test]
fn mistakes() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}

#[test]
#[ignore = "holds rustc's own wording, which differs between toolchains"]
fn mistakes_that_rustc_finds() {
    trybuild::TestCases::new().compile_fail("tests/ui/rustc/*.rs");
}
