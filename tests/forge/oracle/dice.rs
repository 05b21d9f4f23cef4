//! Random choices that a seed decides, the same on every machine.

pub struct Dice(blake3::OutputReader);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof())
    }

    pub fn below(&mut self, limit: usize) -> usize {
        let mut bytes = [0; 4];
        self.0.fill(&mut bytes);
        u32::from_le_bytes(bytes) as usize % limit
    }

    pub fn percent(&mut self, chance: usize) -> bool {
        self.below(100) < chance
    }

    /// With this chance, a number below `limit`.
    pub fn maybe(&mut self, chance: usize, limit: usize) -> Option<usize> {
        self.percent(chance).then(|| self.below(limit))
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    pub fn weighted<T: Copy>(&mut self, items: &[(usize, T)]) -> T {
        let lots = items.iter().flat_map(|(weight, item)| std::iter::repeat_n(*item, *weight));
        self.pick(&Vec::from_iter(lots))
    }
}
