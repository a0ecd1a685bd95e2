//! What the loader learns about an executable besides its stamp.

use policy_format::executable::{self, Error, Kind, Linkage};

use crate::scratch::Scratch;
use crate::synthetic::{ALL, INTERPRETER, NEEDED, RUNPATH, Synthetic};

#[test]
fn linkage_is_read_in_every_class_and_byte_order_without_sections() {
    for elf in ALL {
        let scratch = Scratch::with(Synthetic { sections: 0, ..elf }.bytes());
        let expected = Linkage {
            is_64: elf.is_64,
            machine: elf.machine,
            interpreter: Some(INTERPRETER.into()),
            needed: vec![NEEDED.into()],
            rpath: None,
            runpath: Some(RUNPATH.into()),
        };
        assert_eq!(executable::linkage(&scratch.open("app")).unwrap(), expected);
    }
}

#[test]
fn a_long_search_path_is_read_whole() {
    let path = "/long".repeat(1000);
    let scratch = Scratch::compiled(&format!("-Wl,--disable-new-dtags,-rpath,{path}"));
    let linkage = executable::linkage(&scratch.open("app")).unwrap();
    assert_eq!((linkage.rpath, linkage.runpath), (Some(path.into()), None));
    assert!(linkage.interpreter.unwrap().exists());
    assert!(linkage.needed[0].to_string_lossy().starts_with("libc."));
}

#[test]
fn a_static_program_needs_nothing_and_an_object_file_is_no_program() {
    let linkage = |flags| executable::linkage(&Scratch::compiled(flags).open("app"));
    let program = linkage("-static-pie").unwrap();
    assert_eq!((program.interpreter, program.needed), (None, Vec::new()));
    assert!(matches!(linkage("-c"), Err(Error::NotExecutable)));
}

#[test]
fn other_kinds_of_file_have_neither_stamp_nor_linkage() {
    let files: [(&[u8], Kind); 5] = [
        (b"#!/bin/sh\n", Kind::Script),
        (b"\xcf\xfa\xed\xfe\x0c\0\0\x01", Kind::MachO),
        (b"\xca\xfe\xba\xbe\0\0\0\x02", Kind::MachO),
        (b"\xca\xfe\xba\xbe\0\0\0\x3d", Kind::Other),
        (b"", Kind::Other),
    ];
    for (bytes, kind) in files {
        let file = Scratch::with(bytes).open("app");
        assert_eq!(executable::kind(&file).unwrap(), kind);
        match (kind, executable::read_stamp(&file)) {
            (Kind::MachO, read) => assert!(matches!(read, Err(Error::Truncated(_)))),
            (_, read) => assert_eq!(read.unwrap(), None),
        }
        assert!(matches!(executable::linkage(&file), Err(Error::NotElf)));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn only_the_headers_of_a_large_executable_are_read() {
    let bytes_read = || -> u64 {
        let counters = std::fs::read_to_string("/proc/thread-self/io").unwrap();
        counters.split_whitespace().nth(1).unwrap().parse().unwrap()
    };
    let scratch = Scratch::compiled("");
    scratch.sectool("embed small.toml app").ok();
    scratch.sh("truncate -s 300M app").ok();
    let (file, before) = (scratch.open("app"), bytes_read());
    assert!(executable::read_stamp(&file).unwrap().is_some());
    assert!(!executable::linkage(&file).unwrap().needed.is_empty());
    let read = bytes_read() - before;
    assert!((1..64 << 10).contains(&read), "{read} bytes");
}
