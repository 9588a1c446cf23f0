//! Numbers as tables spell them.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Number {
    Value(f64),
    /// `1,234` is a thousand or a fraction, depending on who saved it.
    Ambiguous,
    /// `12.000` is twelve, or twelve thousand where points group digits.
    PointAndThreeDigits(f64),
    Text,
}

impl Number {
    /// Takes a decimal point or comma, and an exponent.
    pub(crate) fn parse(text: &str) -> Self {
        let digits = text.trim_start_matches(['-', '+']);
        let grouped = |mark| {
            digits.split_once(mark).is_some_and(|(head, tail)| {
                (1..=3).contains(&head.len())
                    && !head.starts_with('0')
                    && tail.len() == 3
                    && tail.bytes().all(|b| b.is_ascii_digit())
            })
        };
        let parsed = if text.contains(',') { text.replace(',', ".").parse() } else { text.parse::<f64>() };
        match parsed {
            // Labels may be called "inf" or "nan".
            Ok(value) if !value.is_finite() => Self::Text,
            Ok(_) if grouped(',') => Self::Ambiguous,
            Ok(value) if grouped('.') => Self::PointAndThreeDigits(value),
            Ok(value) => Self::Value(value),
            Err(_)
                if [' ', '\u{a0}', '\u{202f}'].into_iter().any(grouped)
                    && digits.starts_with(char::is_numeric) =>
            {
                Self::Ambiguous
            }
            Err(_) => Self::Text,
        }
    }

    /// The number, or the end of a sentence that says what is wrong with it.
    pub(crate) fn real(self) -> Result<f64, String> {
        match self {
            Self::Value(value) | Self::PointAndThreeDigits(value) => Ok(value),
            Self::Ambiguous => {
                Err("could hold a decimal mark or a thousands separator; write it without".into())
            }
            Self::Text => Err("is not a number".into()),
        }
    }

    /// As [`real`](Self::real), for a whole number in `0..=most`.
    pub(crate) fn whole(self, most: i64) -> Result<i64, String> {
        let value =
            if matches!(self, Self::PointAndThreeDigits(_)) { Self::Ambiguous } else { self }.real()?;
        if value.fract() != 0.0 || !(0.0..=most as f64).contains(&value) {
            return Err(format!("is not a whole number from 0 to {most}"));
        }
        Ok(value as i64)
    }
}
