//! Marker pen, told by its colour. In haematoxylin and eosin, green is the darkest channel and blue is never far below red.

pub(super) fn is_pen(colour: [u8; 3]) -> bool {
    let [red, green, blue] = colour.map(i32::from);
    let brightest = red.max(green).max(blue);
    let chroma = brightest - red.min(green).min(blue);
    let is_green = green > red + 10 && green + 25 > blue;
    let is_blue = blue > red + 50 && (green > red + 5 || 3 * red < blue);
    let is_red = red > green + 70
        && 3 * green < red
        && 8 * (blue - green) < red - green
        && 2 * (green - blue) < red - green;
    let is_black = brightest < 130 && chroma < 35 && red < green + 25;
    is_green || is_blue || is_red || is_black
}
