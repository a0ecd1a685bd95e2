//! The author's and operator's tool.

fn main() {}
