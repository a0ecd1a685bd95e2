//! Restrictions hold by name, through the file broker.

mod calls;
mod names;
mod nested;
mod routes;

use harness::promise::*;
use harness::*;

const WRITE: &str = "fs.write = '.'\nfs.execute = '.'";
/// The broker makes every open.
const DENIED: &str = "fs.write = '.'\nfs.execute = '.'\nfs.deny = '**/.env'";
/// The broker makes only the calls that change files.
const KEPT: &str = "fs.write = '.'\nfs.execute = '.'\nfs.read_only = '**/kept'";

/// Runs a function of `scenes.py`.
fn scene(run: Run, name: &str) -> Output {
    let program = include_str!("scenes.py");
    run.args(&["python3", "-ISc", program, name]).output()
}

/// Saves a file as an editor does, from outside the project.
fn save(world: &World, path: &str, text: &str) {
    std::fs::rename(
        world.file("~/saved", text).path("~/saved"),
        world.path(path),
    )
    .unwrap();
}
