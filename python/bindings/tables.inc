// The one kernel that prepares a launch of cudnn.torch. It writes lengths, ragged offsets, page tables and other small
// operands, and clears the rows of results that cuDNN will not write. It is compiled for the host too, for CPU tensors.
// Every loop strides over the grid, so it is right whatever the number of blocks.
CUDNN_FRONTEND_DEVICE_CODE(
struct Tables {
    using Word = long long;
    enum { VIEWS = 10, JOBS = 16 };
    enum { LENGTHS, OFFSETS, ROWS, PAGES, BIAS, CLEAR, ENTRY, FINITE };

    // Axes that a tensor lacks have one element. `bytes` is 0 for bool.
    struct View {
        char* data;
        Word bytes, dim[4], stride[4];

        Word bits(Word i) const {
            if (bytes == 8) return ((const Word*)data)[i];
            if (bytes == 4) return ((const int*)data)[i];
            if (bytes == 2) return ((const short*)data)[i];
            return ((const unsigned char*)data)[i];
        }
        Word at(Word row, Word column = 0) const { return bits(row * stride[0] + column * stride[1]); }
    };

    // cudnn/torch/_cudnn/tables.py says what the fields mean to each kind. The last three count the views, from -1.
    struct Job {
        char* target;
        Word kind, bytes, rows, columns, used, fold, most, filler, lengths, starts, tensor;
    };

    Word count;
    Job jobs[JOBS];
    View views[VIEWS];

    static Word least(Word a, Word b) { return a < b ? a : b; }
    static Word clamped(Word x, Word most) { return x < 0 ? 0 : least(x, most); }

    // Gives i mod n, and divides i by n.
    static Word peel(Word& i, Word n) {
        Word quotient = (i | n) >> 32 ? i / n : (Word)((unsigned)i / (unsigned)n), rest = i - quotient * n;
        i = quotient;
        return rest;
    }

    static void store(char* to, Word bytes, Word i, Word bits) {
        if (bytes == 8) ((Word*)to)[i] = bits;
        else if (bytes == 4) ((int*)to)[i] = (int)bits;
        else if (bytes == 2) ((short*)to)[i] = (short)bits;
        else to[i] = (char)bits;
    }

    Word start(const Job& job, Word b) const {
        b = least(b, job.used);
        return job.starts < 0 ? b : clamped(views[job.starts].at(b), views[job.tensor].dim[2]);
    }

    Word room(const Job& job, Word b) const {
        return job.starts < 0 ? views[job.tensor].dim[2] : start(job, b + 1) - start(job, b);
    }

    Word length(const Job& job, Word b) const {
        Word n = job.most < 0 ? room(job, b) : job.starts < 0 ? job.most : least(job.most, room(job, b));
        return clamped(job.lengths < 0 ? n : views[job.lengths].at(b / job.fold), n < 0 ? 0 : n);
    }

    Word entry(const Job& job, Word row, Word column) const {
        if (job.kind == LENGTHS) return row < job.used ? length(job, row) : job.filler;
        if (job.kind == OFFSETS) return start(job, row) * job.filler;
        const View& x = views[job.tensor];
        if (job.kind == ENTRY) return x.at(job.filler);
        if (job.kind == FINITE) return x.bits(row) == job.filler ? 0 : x.bits(row);
        if (row >= job.used) return 0;
        if (job.kind == ROWS) return row * job.filler + least(column, x.dim[2] - 1);
        if (job.kind == PAGES) return column < x.dim[1] ? clamped(x.at(row, column), job.most) : 0;
        if (column >= x.dim[3]) return 0;
        Word head = peel(row, job.fold), bits = x.bits(row * x.stride[0] + head * x.stride[1] + column * x.stride[3]);
        return x.bytes ? bits : bits ? 0 : job.filler;
    }

    // `count` rows of every head, from the element `first` on. Zeros go 8 bytes at a time.
    static void clear_rows(const View& x, Word filler, Word first, Word count, Word own, Word step) {
        Word all = (Word)x.data | (first | x.dim[3] | x.stride[1] | x.stride[2]) * x.bytes;
        Word bytes = filler || all % 8 ? x.bytes : 8, row = x.dim[3] * x.bytes / bytes;
        for (Word i = own; i < count * x.dim[1] * row; i += step) {
            Word s = i, d = peel(s, row), h = peel(s, x.dim[1]);
            store(x.data + (first + h * x.stride[1] + s * x.stride[2]) * x.bytes, bytes, d, filler);
        }
    }

    void clear(const Job& job, Word block, Word blocks, Word lane, Word lanes) const {
        const View& x = views[job.tensor];
        Word share = blocks > job.used ? blocks / job.used : 1, apart = x.stride[job.starts < 0 ? 0 : 2];
        for (Word i = block; i < job.used * share; i += blocks) {
            Word b = i, part = peel(b, share), known = length(job, b);
            clear_rows(x, job.filler, start(job, b) * apart + known * x.stride[2], room(job, b) - known,
                       part * lanes + lane, share * lanes);
        }
        if (job.starts < 0) return;
        Word end = start(job, job.used);
        clear_rows(x, job.filler, 0, start(job, 0), block * lanes + lane, blocks * lanes);
        clear_rows(x, job.filler, end * apart, x.dim[2] - end, block * lanes + lane, blocks * lanes);
    }

    void write(Word block, Word blocks, Word lane, Word lanes) const {
        for (const Job* job = jobs; job < jobs + count; ++job) {
            if (job->kind == CLEAR) clear(*job, block, blocks, lane, lanes);
            for (Word i = block * lanes + lane; i < job->rows * job->columns; i += blocks * lanes) {
                Word row = i, column = peel(row, job->columns);
                store(job->target, job->bytes, i, entry(*job, row, column));
            }
        }
    }
};
)
