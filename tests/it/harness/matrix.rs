//! Macros that run a `fn(Jdk)` on several JDKs.
//!
//! Each makes a module with the function's name, and in it one test for each JDK: `on_default`,
//! `on_jdk17`, `on_next_jdk` and so on.

/// Runs the function on the JDK in PATH and on each JDK of the matrix.
macro_rules! on_every_jdk {
    ($function:ident) => {
        mod $function {
            #[test]
            fn on_default() {
                super::$function($crate::harness::Jdk::default());
            }
            jdk_test!($function, matrix);
        }
    };
}

/// Runs the function on each JDK of the matrix, so that all its tests are ignored by default.
macro_rules! on_matrix_jdks {
    ($function:ident) => {
        on_jdks!($function: matrix);
    };
}

/// Runs the function on the JDKs listed, as in `on_jdks!(a_dump_arrives: 21, 25, next)`.
macro_rules! on_jdks {
    ($function:ident: $($version:tt),+) => {
        mod $function {
            $(jdk_test!($function, $version);)+
        }
    };
}

/// The test for one JDK. A macro cannot build a name from a number, so the names are listed.
macro_rules! jdk_test {
    ($function:ident, matrix) => {
        jdk_test!($function, 8);
        jdk_test!($function, 11);
        jdk_test!($function, 17);
        jdk_test!($function, 21);
        jdk_test!($function, 25);
        jdk_test!($function, 26);
        jdk_test!($function, 27);
        jdk_test!($function, next);
    };
    ($function:ident, 8) => {
        jdk_test!($function, on_jdk8, 8);
    };
    ($function:ident, "8u192") => {
        jdk_test!($function, on_jdk8u192, "8u192");
    };
    ($function:ident, 9) => {
        jdk_test!($function, on_jdk9, 9);
    };
    ($function:ident, 11) => {
        jdk_test!($function, on_jdk11, 11);
    };
    ($function:ident, 17) => {
        jdk_test!($function, on_jdk17, 17);
    };
    ($function:ident, 21) => {
        jdk_test!($function, on_jdk21, 21);
    };
    ($function:ident, 25) => {
        jdk_test!($function, on_jdk25, 25);
    };
    ($function:ident, 26) => {
        jdk_test!($function, on_jdk26, 26);
    };
    ($function:ident, 27) => {
        jdk_test!($function, on_jdk27, 27);
    };
    ($function:ident, next) => {
        jdk_test!($function, on_next_jdk, 28);
    };
    ($function:ident, $test:ident, $version:literal) => {
        #[test]
        #[ignore = "needs the JDK matrix"]
        fn $test() {
            super::$function($crate::harness::Jdk::of($version));
        }
    };
}
