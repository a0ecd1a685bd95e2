//! `--review`, `sectool changes` and `fs.throwaway`.
