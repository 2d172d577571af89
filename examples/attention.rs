// Causal attention on three tokens, from Rust:
//     rustc attention.rs $(pkg-config --libs-only-L --libs-only-l wick-core)
use std::ffi::{c_char, c_void, CStr};
use std::ptr::{null, null_mut};

const F32: i32 = 1;
const CPU: i32 = 1;

#[repr(C)]
struct Tensor {
    data: *mut f32,
    dtype: i32,
    rank: i32,
    shape: *const i64,
    strides: *const i64,
    device_type: i32,
    device_index: i32,
}

/// `size` tells later releases which fields there are.
#[repr(C)]
struct Options {
    size: u32,
    causal: i32,
    scale: f32,
    softcap: f32,
    window: [i64; 2],
    max_queries: i64,
    tensors: [*const Tensor; 10],
}

extern "C" {
    fn wick_last_error() -> *const c_char;
    fn wick_attention_options_init(options: *mut Options, size: u32) -> i32;
    fn wick_attention(
        q: &Tensor,
        k: &Tensor,
        v: &Tensor,
        options: &Options,
        out: &Tensor,
        log_sum_exp: Option<&Tensor>,
        stream: *mut c_void,
    ) -> i32;
}

fn describe(values: &mut [f32; 6]) -> Tensor {
    static SHAPE: [i64; 4] = [1, 3, 1, 2]; // Batch, tokens, heads, dim.
    Tensor {
        data: values.as_mut_ptr(),
        dtype: F32,
        rank: 4,
        shape: SHAPE.as_ptr(),
        strides: null(),
        device_type: CPU,
        device_index: 0,
    }
}

fn main() -> Result<(), String> {
    let mut keys = [1., 0., 0., 1., 1., 1.];
    let mut values = [1., 2., 3., 4., 5., 6.];
    let mut result = [0.; 6];
    let (k, v, out) = (describe(&mut keys), describe(&mut values), describe(&mut result));
    unsafe {
        let mut options: Options = std::mem::zeroed();
        wick_attention_options_init(&mut options, std::mem::size_of::<Options>() as u32);
        options.causal = 1;
        if wick_attention(&k, &k, &v, &options, &out, None, null_mut()) != 0 {
            return Err(CStr::from_ptr(wick_last_error()).to_string_lossy().into());
        }
    }
    println!("out {:.3} {:.3} {:.3}", result[0], result[2], result[4]);
    Ok(())
}
