/** Seals a secret to credd's key with HPKE. It is loaded on first use, and so is a bundle's own chunk. */
import { Chacha20Poly1305 } from '@hpke/chacha20poly1305'
import { CipherSuite, HkdfSha256 } from '@hpke/core'
import { DhkemX25519HkdfSha256 } from '@hpke/dhkem-x25519'
import { concat, encodeText, toBinary } from './bytes.js'
import { errorFor, invalid } from './codes.js'

const INFO = 'bulkhead secret 1'

/** Returns the envelope in base64. It opens only for the secret at `path`. */
export async function seal(keyInHex: string, path: string, plain: string): Promise<string> {
  if (!/^[0-9a-f]{64}$/i.test(keyInHex))
    throw invalid("sealKey or BULKHEAD_SEAL_KEY must be credd's public key, 64 hexadecimal digits")
  if (!('subtle' in crypto))
    throw invalid('a page can seal a secret only over HTTPS or on localhost')
  const key = Uint8Array.from(keyInHex.match(/../g) ?? [], (pair) => parseInt(pair, 16))
  const suite = new CipherSuite({
    kem: new DhkemX25519HkdfSha256(),
    kdf: new HkdfSha256(),
    aead: new Chacha20Poly1305(),
  })
  try {
    const recipientPublicKey = await suite.kem.deserializePublicKey(key)
    const { enc, ct } = await suite.seal(
      { recipientPublicKey, info: encodeText(INFO) },
      encodeText(plain),
      encodeText(path),
    )
    return btoa(toBinary(concat([new Uint8Array(enc), new Uint8Array(ct)])))
  } catch (cause) {
    throw errorFor('invalid_argument', 'sealKey or BULKHEAD_SEAL_KEY is not a usable key', {
      cause,
    })
  }
}
