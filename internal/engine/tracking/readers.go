package tracking

import "slices"

// readerSet is the IDs of the clients that have read a key.
type readerSet struct {
	ids   []int64
	index map[int64]struct{} // of ids, once there are more than maxScannedReaders
}

const maxScannedReaders = 64

func (r *readerSet) contains(id int64) bool {
	if r.index == nil {
		return slices.Contains(r.ids, id)
	}
	_, found := r.index[id]
	return found
}

func (r *readerSet) add(id int64) {
	r.ids = append(r.ids, id)
	if len(r.ids) <= maxScannedReaders {
		return
	}
	if r.index == nil {
		r.index = map[int64]struct{}{}
	}
	for _, missing := range r.ids[len(r.index):] {
		r.index[missing] = struct{}{}
	}
}
