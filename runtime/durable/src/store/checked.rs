//! A value in postcard's encoding, between a magic line and the XXH3 of both.

use serde::Serialize;
use serde::de::DeserializeOwned;
use spidercube::Failure;
use xxhash_rust::xxh3::xxh3_64;

pub(crate) fn encode(magic: &[u8], value: &impl Serialize) -> Result<Vec<u8>, Failure> {
    let mut bytes = postcard::to_extend(value, magic.to_vec())?;
    bytes.extend(xxh3_64(&bytes).to_le_bytes());
    Ok(bytes)
}

/// `None` if the bytes are damaged, or have another magic line.
pub(crate) fn decode<T: DeserializeOwned>(magic: &[u8], bytes: &[u8]) -> Option<T> {
    let (content, _) =
        bytes.split_last_chunk().filter(|(content, hash)| xxh3_64(content).to_le_bytes() == **hash)?;
    postcard::from_bytes(content.strip_prefix(magic)?).ok()
}
