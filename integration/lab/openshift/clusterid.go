package main

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"os"
	"path/filepath"

	"google.golang.org/protobuf/encoding/protowire"
)

// localClusterID trusts revision.json before the WAL, as OpenShift does. Zero means that neither tells.
func localClusterID(dataDir string) uint64 {
	var recorded revisionRecord
	if text, err := os.ReadFile(filepath.Join(dataDir, revisionFile)); err == nil && json.Unmarshal(text, &recorded) == nil {
		return recorded.ClusterID
	}
	logs, _ := filepath.Glob(filepath.Join(dataDir, "member", "wal", "*.wal"))
	if len(logs) == 0 {
		return 0
	}
	file, err := os.Open(logs[0])
	if err != nil {
		return 0
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, 512))
	return clusterIDInWAL(head)
}

// Every WAL file opens with a checksum record and then a metadata record.
func clusterIDInWAL(wal []byte) uint64 {
	const recordData, metadataClusterID = 3, 2
	_, wal = nextFrame(wal)
	record, _ := nextFrame(wal)
	metadata, _ := protowire.ConsumeBytes(protobufField(record, recordData))
	id, _ := protowire.ConsumeVarint(protobufField(metadata, metadataClusterID))
	return id
}

// A frame is a length of 56 bits in a word of 64, and then a record padded to whole words.
func nextFrame(wal []byte) (record, rest []byte) {
	if len(wal) < 8 {
		return nil, nil
	}
	length := binary.LittleEndian.Uint64(wal) & (1<<56 - 1)
	end := 8 + (length+7)/8*8
	if end > uint64(len(wal)) {
		return nil, nil
	}
	return wal[8 : 8+length], wal[end:]
}

// protobufField returns the message from the wanted field's value onwards.
func protobufField(message []byte, wanted protowire.Number) []byte {
	for {
		number, _, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil
		}
		if number == wanted {
			return message[protowire.SizeTag(number):]
		}
		message = message[size:]
	}
}
