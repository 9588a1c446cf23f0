//! A yes or no for each pixel of a thumbnail.

#[derive(Clone)]
pub(super) struct Bitmap {
    pub width: usize,
    pub cells: Vec<bool>,
}

impl Bitmap {
    /// Dilation: sets every cell that has a set one within `reach` along both axes.
    pub(super) fn grown(mut self, reach: usize) -> Self {
        let width = self.width;
        for _ in 0..reach {
            let before = self.cells.clone();
            for (row, old) in self.cells.chunks_mut(width).zip(before.chunks(width)) {
                include(&mut row[1..], old);
                include(row, &old[1..]);
            }
            let before = self.cells.clone();
            include(&mut self.cells[width..], &before);
            include(&mut self.cells, &before[width..]);
        }
        self
    }

    /// Erosion: clears every cell that has a clear one within `reach` along both axes.
    pub(super) fn shrunk(self, reach: usize) -> Self {
        self.inverted().grown(reach).inverted()
    }

    fn inverted(mut self) -> Self {
        self.cells.iter_mut().for_each(|cell| *cell = !*cell);
        self
    }

    /// Fills each gap that does not reach the border and has at most `largest` cells.
    pub(super) fn filled(mut self, largest: f64) -> Self {
        let width = self.width;
        let height = self.cells.len() / width;
        let mut is_seen = self.cells.clone();
        let mut gap = Vec::new();
        for start in 0..is_seen.len() {
            if std::mem::replace(&mut is_seen[start], true) {
                continue;
            }
            gap.clear();
            gap.push(start);
            let mut is_enclosed = true;
            let mut visited = 0;
            while let Some(&at) = gap.get(visited) {
                visited += 1;
                let x = at % width;
                let y = at / width;
                let sides = [
                    (x > 0, at.wrapping_sub(1)),
                    (x + 1 < width, at + 1),
                    (y > 0, at.wrapping_sub(width)),
                    (y + 1 < height, at + width),
                ];
                for (exists, neighbour) in sides {
                    is_enclosed &= exists;
                    if exists && !std::mem::replace(&mut is_seen[neighbour], true) {
                        gap.push(neighbour);
                    }
                }
            }
            if is_enclosed && gap.len() as f64 <= largest {
                gap.iter().for_each(|&at| self.cells[at] = true);
            }
        }
        self
    }
}

fn include(cells: &mut [bool], others: &[bool]) {
    cells.iter_mut().zip(others).for_each(|(cell, &other)| *cell |= other);
}
