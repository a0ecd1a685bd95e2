//! Reads the product's source, and checks the layout that docs/architecture.md describes.

mod circles;
mod crates;
mod modules;
