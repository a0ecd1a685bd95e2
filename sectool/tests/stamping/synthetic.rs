//! Small ELF files of any class, byte order and machine, written without the code under test.

pub const INTERPRETER: &str = "/lib/ld.so";
pub const NEEDED: &str = "libone.so";
pub const RUNPATH: &str = "$ORIGIN/lib";

const ADDRESS: usize = 0x10000;

#[derive(Clone, Copy, Debug)]
pub struct Synthetic {
    pub is_64: bool,
    pub big_endian: bool,
    pub machine: u16,
    /// The entries of the section table, with the null one and the names: 0, or 2 and up.
    pub sections: usize,
    /// The size of the code.
    pub code: usize,
}

pub const X86_64: Synthetic = Synthetic {
    is_64: true,
    big_endian: false,
    machine: 62,
    sections: 4,
    code: 16,
};
pub const ARM: Synthetic = Synthetic {
    is_64: false,
    machine: 40,
    ..X86_64
};
pub const S390X: Synthetic = Synthetic {
    big_endian: true,
    machine: 22,
    ..X86_64
};
pub const POWERPC: Synthetic = Synthetic {
    big_endian: true,
    machine: 20,
    ..ARM
};
pub const ALL: [Synthetic; 4] = [X86_64, ARM, S390X, POWERPC];

impl Synthetic {
    pub fn random(rng: &mut fastrand::Rng) -> Self {
        Self {
            machine: rng.u16(..),
            sections: if rng.u8(..4) == 0 {
                0
            } else {
                rng.usize(2..12)
            },
            code: rng.usize(1..300),
            ..ALL[rng.usize(..4)]
        }
    }

    pub fn bytes(self) -> Vec<u8> {
        let (header_size, segment_size, section_size) = if self.is_64 {
            (64, 56, 64)
        } else {
            (52, 32, 40)
        };
        let strings = format!("{INTERPRETER}\0{NEEDED}\0{RUNPATH}\0");
        let dynamic_at = header_size + 3 * segment_size;
        let strings_at = dynamic_at + 8 * self.word();
        let code_at = strings_at + strings.len();
        let names_at = code_at + self.code;
        let names = b"\0.text\0.shstrtab\0";
        let table_at = (names_at + names.len()).next_multiple_of(8);
        let (count, names_index) = (self.sections, self.sections.saturating_sub(1));
        let (many, far) = (count >= 0xff00, names_index >= 0xff00);

        let mut out = b"\x7fELF".to_vec();
        out.extend([1 + u8::from(self.is_64), 1 + u8::from(self.big_endian), 1]);
        out.resize(16, 0);
        out.extend(self.numbers(2, &[2, self.machine.into()]));
        out.extend(self.numbers(4, &[1]));
        out.extend(self.words(&[
            ADDRESS + code_at,
            header_size,
            if count > 0 { table_at } else { 0 },
        ]));
        out.extend(self.numbers(4, &[0]));
        out.extend(self.numbers(
            2,
            &[header_size, segment_size, 3, section_size * count.min(1)],
        ));
        out.extend(self.numbers(
            2,
            &[
                if many { 0 } else { count },
                if far { 0xffff } else { names_index },
            ],
        ));

        out.extend(self.segment(3, strings_at, INTERPRETER.len() + 1));
        out.extend(self.segment(1, 0, names_at));
        out.extend(self.segment(2, dynamic_at, strings_at - dynamic_at));
        let (needed, runpath) = (INTERPRETER.len() + 1, INTERPRETER.len() + NEEDED.len() + 2);
        out.extend(self.words(&[1, needed, 29, runpath, 5, ADDRESS + strings_at, 0, 0]));
        out.extend(strings.bytes());
        out.resize(names_at, 0xc3);
        if count == 0 {
            return out;
        }

        out.extend(names);
        out.resize(table_at, 0);
        out.extend(self.section(
            0,
            0,
            0,
            if many { count } else { 0 },
            if far { names_index } else { 0 },
        ));
        out.extend(self.section(1, 1, code_at, self.code, 0).repeat(count - 2));
        out.extend(self.section(7, 3, names_at, names.len(), 0));
        out
    }

    fn segment(self, kind: usize, offset: usize, size: usize) -> Vec<u8> {
        let (kind, flags) = (self.numbers(4, &[kind]), self.numbers(4, &[5]));
        let place = self.words(&[offset, ADDRESS + offset, ADDRESS + offset, size, size]);
        match self.is_64 {
            true => [kind, flags, place, self.words(&[1])].concat(),
            false => [kind, place, flags, self.words(&[1])].concat(),
        }
    }

    fn section(self, name: usize, kind: usize, offset: usize, size: usize, link: usize) -> Vec<u8> {
        let (first, place) = (
            self.numbers(4, &[name, kind]),
            self.words(&[0, 0, offset, size]),
        );
        [
            first,
            place,
            self.numbers(4, &[link, 0]),
            self.words(&[0, 0]),
        ]
        .concat()
    }

    fn word(self) -> usize {
        if self.is_64 { 8 } else { 4 }
    }

    fn words(self, values: &[usize]) -> Vec<u8> {
        self.numbers(self.word(), values)
    }

    fn numbers(self, width: usize, values: &[usize]) -> Vec<u8> {
        let one = |value: &usize| match self.big_endian {
            true => value.to_be_bytes()[8 - width..].to_vec(),
            false => value.to_le_bytes()[..width].to_vec(),
        };
        values.iter().flat_map(one).collect()
    }
}

/// Overwrites the 64-bit little-endian field at `offset`.
pub fn set(bytes: &mut [u8], offset: usize, value: u64) {
    bytes[offset..][..8].copy_from_slice(&value.to_le_bytes());
}

/// `program` followed by a bundle, as Bun 1.2 appends one.
pub fn with_bun_trailer(program: &[u8], bundle: &[u8]) -> Vec<u8> {
    let mut bytes = [program, bundle, b"\n---- Bun! ----\n"].concat();
    bytes.extend((bytes.len() as u64 + 8).to_le_bytes());
    bytes
}
