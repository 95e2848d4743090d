package archive

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
)

// maxEntry is far above the largest snapshot, and bounds what a crafted file can have us allocate.
const maxEntry = 1 << 30

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

var (
	errCut     = errors.New("the file is cut short")
	errAltered = errors.New("the file was altered")
)

// framer puts each entry between its length and a checksum of all entries so far, which
// also shows one that was dropped or moved. The length has a checksum of its own, so that a
// wrong one is not believed.
type framer struct{ sum uint32 }

func (f *framer) frame(entry []byte) []byte {
	framed := binary.LittleEndian.AppendUint32(make([]byte, 0, len(entry)+12), uint32(len(entry)))
	framed = binary.LittleEndian.AppendUint32(framed, crc32.Checksum(framed, castagnoli))
	f.sum = crc32.Update(f.sum, castagnoli, entry)
	return binary.LittleEndian.AppendUint32(append(framed, entry...), f.sum)
}

// unframe reads the next entry into buffer, and returns it.
func (f *framer) unframe(in io.Reader, buffer *bytes.Buffer) ([]byte, error) {
	var head [8]byte
	if _, err := io.ReadFull(in, head[:]); err != nil {
		return nil, err
	}
	length := int64(binary.LittleEndian.Uint32(head[:]))
	if crc32.Checksum(head[:4], castagnoli) != binary.LittleEndian.Uint32(head[4:]) || length > maxEntry {
		return nil, errAltered
	}
	buffer.Reset()
	if _, err := io.CopyN(buffer, in, length+4); err != nil { // it grows with what is really there
		return nil, err
	}
	entry, sum := buffer.Bytes()[:length], buffer.Bytes()[length:]
	if f.sum = crc32.Update(f.sum, castagnoli, entry); f.sum != binary.LittleEndian.Uint32(sum) {
		return nil, errAltered
	}
	return entry, nil
}
