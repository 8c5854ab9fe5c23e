import { crc32 } from 'node:zlib';
import { Message } from '../protocol/message.ts';
import { copyBytes } from '../support/bytes.ts';

/** Three lengths: subject (16 bits), headers and payload (32 each). Then those three. */
const LENGTHS_BYTES = 10;
/** In a block, the lengths follow a checksum, the sequence and the time. */
export const FRAME_BYTES = 20;
export const ENTRY_OVERHEAD_BYTES = FRAME_BYTES + LENGTHS_BYTES;

/** A message of a stream. Its bytes never change, so it may be kept, at the price of its block. */
export class StoredMessage extends Message {
  sequence = 0;
  timeMicros = 0;
}

/** Subject, headers and payload together. */
export function contentBytesOf(message: Message): number {
  return message.subjectEnd - message.subjectStart + message.payloadEnd - message.headersStart;
}

export function encodedBytesOf(message: Message): number {
  return LENGTHS_BYTES + contentBytesOf(message);
}

/** The same encoding serves journal and blocks. Returns the offset after it. */
export function encodeMessage(message: Message, bytes: Buffer, view: DataView, offset: number): number {
  view.setUint16(offset, message.subjectEnd - message.subjectStart, true);
  view.setUint32(offset + 2, message.payloadStart - message.headersStart, true);
  view.setUint32(offset + 6, message.payloadEnd - message.payloadStart, true);
  const subjectEnd = copyBytes(
    message.bytes,
    message.subjectStart,
    message.subjectEnd,
    bytes,
    offset + LENGTHS_BYTES,
  );
  return copyBytes(message.bytes, message.headersStart, message.payloadEnd, bytes, subjectEnd);
}

function uint32At(bytes: Buffer, offset: number): number {
  return (
    (bytes[offset] | (bytes[offset + 1] << 8) | (bytes[offset + 2] << 16) | (bytes[offset + 3] << 24)) >>> 0
  );
}

/** Points the message at an encoded one. */
export function decodeMessage<Target extends Message>(
  bytes: Buffer,
  offset: number,
  message: Target,
): Target {
  message.bytes = bytes;
  message.subjectStart = message.routeStart = offset + LENGTHS_BYTES;
  message.subjectEnd = message.routeEnd = message.subjectStart + (bytes[offset] | (bytes[offset + 1] << 8));
  message.headersStart = message.subjectEnd;
  message.payloadStart = message.headersStart + uint32At(bytes, offset + 2);
  message.payloadEnd = message.payloadStart + uint32At(bytes, offset + 6);
  return message;
}

/** Covers all of a block's entry but the checksum that opens it. */
export function checksumOfEntry(bytes: Buffer, start: number, end: number): number {
  return crc32(new Uint8Array(bytes.buffer, bytes.byteOffset + start + 4, end - start - 4));
}

export function isEntryIntact(entry: Buffer): boolean {
  return (
    entry.length >= ENTRY_OVERHEAD_BYTES && uint32At(entry, 0) === checksumOfEntry(entry, 0, entry.length)
  );
}
