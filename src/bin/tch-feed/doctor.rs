//! What this build and this machine can do.

pub fn report() -> String {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let (cuda, devices) = match tch_feed::cuda_devices() {
        Ok(count) => {
            ("CUDA is usable".to_owned(), (0..count).map(|index| format!(", cuda:{index}")).collect())
        }
        Err(why) => (why.to_string(), String::new()),
    };
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let library = maps
        .lines()
        .filter(|line| line.ends_with("/libtorch_cpu.so"))
        .find_map(|line| line.get(line.find('/')?..));
    #[cfg(feature = "slides")]
    let slides = format!(
        "OpenSlide {}; direct JPEG and JPEG 2000 (OpenJPEG) tiles",
        tch_feed::slides::openslide_version()
    );
    #[cfg(not(feature = "slides"))]
    let slides = "built without OpenSlide";
    [
        format!("tch-feed  {}", env!("CARGO_PKG_VERSION")),
        format!("libtorch  {} ({})", tch_feed::TORCH_VERSION, library.unwrap_or("linked statically")),
        format!("devices   cpu ({cores} cores){devices}"),
        format!("cuda      {cuda}"),
        format!("jpeg      {}", tch_feed::pixels::jpeg_decoder()),
        "formats   PNG, WebP, TIFF, BMP, GIF and PNM, through the image crate".into(),
        format!(
            "data      folders, tar, zip and arrays; {}; {}",
            built_with("Parquet", cfg!(feature = "parquet")),
            built_with("object stores", cfg!(feature = "object-store"))
        ),
        format!("resize    {}", tch_feed::pixels::instruction_set()),
        format!("slides    {slides}"),
    ]
    .join("\n")
}

fn built_with(what: &str, is_in: bool) -> String {
    if is_in { what.into() } else { format!("built without {what}") }
}
