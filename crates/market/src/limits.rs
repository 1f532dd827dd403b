//! What the reader refuses for its size, so that a few bytes of header cannot cost gigabytes.

/// The most rows, columns or entries of any file: 2^40.
pub const MAX_COUNT: u64 = 1 << 40;

/// The most bytes in one line.
pub const MAX_LINE_BYTES: usize = 1 << 20;

/// The rows, and the columns, that a file may have however few its entries are: 2^25.
///
/// An empty row costs nothing in a file, but 4 or 8 bytes once the matrix is compressed, and 8 in every vector.
pub const FREE_LENGTH: usize = 1 << 25;

/// Beyond [`FREE_LENGTH`], the rows, and the columns, that a file may have for each entry that it holds.
pub const LENGTH_PER_ENTRY: usize = 16;
