//! What the banner and the size line of a file say.

use std::fmt;

use polykern_core::{Result, ensure};

/// Declares one word of the banner. The first spelling of each choice is the one that is written.
macro_rules! banner_word {
    ($(#[$doc:meta])* $word:ident { $($(#[$meaning:meta])* $choice:ident = $name:literal $(| $other:literal)*,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $word {
            $($(#[$meaning])* $choice,)+
        }

        impl $word {
            pub(crate) const SPELLINGS: &[(&str, Self)] = &[$(($name, Self::$choice), $(($other, Self::$choice),)*)+];
        }

        impl fmt::Display for $word {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$choice => $name,)+
                })
            }
        }
    };
}

banner_word! {
    /// How a file places its values.
    Layout {
        /// Each comes with its row and column.
        Coordinate = "coordinate",
        /// They fill the matrix, column by column.
        Array = "array",
    }
}

banner_word! {
    /// What a file's values are.
    Field {
        /// One number each.
        Real = "real" | "double",
        /// One whole number each.
        Integer = "integer" | "unsigned-integer",
        /// A real and an imaginary part.
        Complex = "complex",
        /// There are only positions, and each stands for a 1.
        Pattern = "pattern",
    }
}

banner_word! {
    /// How the triangle that a file leaves out follows from the one that it holds.
    Symmetry {
        /// Nothing is left out.
        General = "general",
        /// It is the transpose.
        Symmetric = "symmetric",
        /// It is the negated transpose, and the diagonal is zero.
        SkewSymmetric = "skew-symmetric",
        /// It is the conjugate transpose.
        Hermitian = "hermitian",
    }
}

impl Symmetry {
    /// The first row of column `col` that a file holds, when it holds the lower triangle.
    pub(crate) fn first_row(self, col: usize) -> usize {
        match self {
            Self::General => 0,
            Self::Symmetric | Self::Hermitian => col,
            Self::SkewSymmetric => col + 1,
        }
    }
}

/// The banner and the size line of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// How the values are placed.
    pub layout: Layout,
    /// What the values are.
    pub field: Field,
    /// What is left out.
    pub symmetry: Symmetry,
    /// Rows and columns.
    pub shape: [usize; 2],
    /// The number of entries in the file, before mirroring.
    pub stored: usize,
}

impl Header {
    /// The most entries that mirroring can give.
    pub(crate) fn mirrored(&self) -> usize {
        self.stored.saturating_mul(if self.symmetry == Symmetry::General { 1 } else { 2 })
    }
}

/// Refuses the banners that have no meaning.
pub(crate) fn check_banner(layout: Layout, field: Field, symmetry: Symmetry) -> Result<()> {
    if field == Field::Pattern {
        ensure!(layout != Layout::Array, Format, "an array cannot be a pattern, since it has nothing but values");
        ensure!(symmetry != Symmetry::SkewSymmetric, Format, "a pattern cannot be {symmetry}, since it has no signs");
    }
    Ok(())
}

pub(crate) fn check_square(symmetry: Symmetry, [rows, cols]: [usize; 2]) -> Result<()> {
    let fits = symmetry == Symmetry::General || rows == cols;
    ensure!(fits, Format, "a {symmetry} matrix must be square, but this one is {rows} x {cols}");
    Ok(())
}

/// The two lines, as a file has them.
impl fmt::Display for Header {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { layout, field, symmetry, shape: [rows, cols], stored } = self;
        write!(f, "%%MatrixMarket matrix {layout} {field} {symmetry}\n{rows} {cols}")?;
        if *layout == Layout::Coordinate { write!(f, " {stored}") } else { Ok(()) }
    }
}
