//! An agent that needs no loader: once stamped, plain `./self-confined FILE...` is confined.
//!
//!     sectool embed examples/agent/policy.toml target/release/self-confined

fn main() {
    sandbox_load::confine_self();

    for path in std::env::args().skip(1) {
        match std::fs::read(&path) {
            Ok(contents) => println!("{path}: {} bytes", contents.len()),
            Err(error) => println!("{path}: {}", error.kind()),
        }
    }
}
