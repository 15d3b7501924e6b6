"""Sequence and annotation formats. Their first samples describe one small genome, so that they can be used together."""

from random import Random

from fuzzgen.proposers.search.stock.model import Format, make_format

LENGTHS = (150, 120, 90, 90, 61, 60, 75, 48, 100, 36, 82, 90)
COMPLEMENT = str.maketrans("ACGT", "TGCA")
READ_LENGTH = 24

Genome = dict[str, str]


def genomics_formats() -> list[Format]:
    genome = _genome()
    return [_fasta(genome), _fastq(genome), _bed(genome), _sam(genome), _vcf(genome), _gff(genome), _names(genome)]


def _genome() -> Genome:
    random = Random(1)
    genome = {f"seq{n}": "".join(random.choices("ACGT", k=length)) for n, length in enumerate(LENGTHS, 1)}
    genome["seq2"] = "ATG" + genome["seq2"][3:-15] + "A" * 12 + "TAA"
    genome["seq4"] = genome["seq3"]
    genome["seq7"] = genome["seq7"][:40] + "NNNNN" + genome["seq7"][45:]
    genome["seq9"] = genome["seq9"][:70] + genome["seq9"][70:].lower()
    genome["seq12"] = genome["seq3"].translate(COMPLEMENT)[::-1]
    return genome


def _rows(*rows: tuple[object, ...]) -> str:
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


def _wrap(bases: str) -> str:
    return "".join(bases[start : start + 60] + "\n" for start in range(0, len(bases), 60))


def _qualities(length: int, seed: int) -> str:
    """Returns Phred+33 scores that fall towards the end of the read, as a sequencer's do."""
    random = Random(seed)
    return "".join(chr(33 + 40 - int(random.random() * (4 + 34 * place / length))) for place in range(length))


def _fasta(genome: Genome) -> Format:
    notes = ("", " sample=A complete", " sample=B partial")
    typical = "".join(f">{name}{notes[n % 3]}\n{_wrap(bases)}" for n, (name, bases) in enumerate(genome.items()))
    chromosome = "CCCTAA" * 60 + genome["seq1"] + "N" * 100 + genome["seq2"] + "TTAGGG" * 60
    return make_format(
        "FASTA",
        ".fa .fasta .fna .faa",
        ["fasta", "fastx", "nucleotide"],
        {
            "twelve sequences": typical,
            "ambiguity codes": ">seq1\nACGTRYSWKMBDHVN\n>seq2\nacgtryswkmbdhvn\n",
            "a chromosome with telomeres and a gap": f">chr1\n{_wrap(chromosome)}",
            "mixed case": ">seq1\nacgtACGTnnNNacGT\n>Seq1\nACGTACGTNNNNACGT\n",
            "proteins": ">prot1 kinase\nMACDEFGHIKLNPQRSTVWY*\n>prot2\nMKXBZUOLLA\n",
            "RNA": ">rna1\nAUGGCCUUUAAAGGGUGA\n>rna2\nuuagcaugc\n",
            "an alignment with gaps": ">seq1\nAC-GT--ACG\n>seq2\nACTGT..ACG\n>seq3\n--TGTAAAC-\n",
            "an empty sequence": ">seq1\nACGT\n>seq2\n>seq3\nG\n",
            "duplicate names": ">seq2 first\nACGT\n>seq10\nGG\n>seq2 second\nTTGA\n",
            "odd headers": ">db|X001.2|name a  b\nACGT\n>seq1\ttabbed\nGGCC\n>seq2:5-8 a>b é\nTTAA\n",
            "uneven lines": ">seq1\nACGTAC\nGT\nACGTACGTA\n\n>seq2\nTTG",
            "CRLF line ends": ">seq1 first\r\nACGT\r\nAC\r\n>seq2\r\nGGTA\r\n",
            "a long line": f">seq1\n{genome['seq1'] * 2}\n",
        },
    )


def _fastq(genome: Genome) -> Format:
    reads = {name: bases[: 60 - 6 * (len(bases) % 4)].upper() for name, bases in genome.items()}
    typical = "".join(
        f"@{name} lane={n % 2 + 1}\n{bases}\n+\n{_qualities(len(bases), n)}\n"
        for n, (name, bases) in enumerate(reads.items())
    )
    every_score = "".join(map(chr, range(33, 127)))
    return make_format(
        "FASTQ",
        ".fq .fastq",
        ["fastq", "fastx", "phred"],
        {
            "twelve reads": typical,
            "every quality score": f"@seq1\n{genome['seq1'][:94]}\n+\n{every_score}\n",
            "qualities that look like headers": "@seq1\nACGT\n+\n@III\n@seq2\nGGCA\n+\n+>I@\n",
            "a repeated header": "@seq1 first\nACGT\n+seq1 first\nII5#\n",
            "interleaved pairs": "".join(
                f"@seq{n}/{mate}\n{genome[f'seq{n}'][mate * 9 :][:8]}\n+\nIIHG?5+#\n" for n in (1, 2) for mate in (1, 2)
            ),
            "ambiguous and lower-case bases": "@seq1\nNNacgtRYKMNN\n+\n!!IIII5555!!\n",
            "an empty read": "@seq1\n\n+\n\n@seq2\nA\n+\nI\n",
            "Phred+64 scores": "@seq1\nACGTACGT\n+\nhhgf^TJB\n",
            "instrument headers": "@M01:7:FC1:1:1101:150:200 1:N:0:ACGTAC\nGATTACA\n+\nFFF:F,#\n",
            "no final newline": "@seq1\nACGT\n+\nIIII",
        },
    )


def _bed(genome: Genome) -> Format:
    spans = [(1, 0, 30), (1, 20, 55), (1, 55, 70), (1, 100, 150), (2, 5, 60), (2, 10, 20), (2, 10, 20), (3, 0, 90)]
    spans += [(4, 44, 45), (7, 35, 50), (9, 60, 85), (10, 3, 33)]
    names = list(genome)
    rows = [
        (names[seq - 1], start, end, f"region_{n}", n * 250 % 1000, "++-"[n % 3])
        for n, (seq, start, end) in enumerate(spans, 1)
    ]
    return make_format(
        "BED",
        ".bed",
        ["bed", "bed3", "bed6", "bed12"],
        {
            "twelve regions": _rows(*rows),
            "three unsorted columns": "# regions\nseq2\t30\t40\nseq1\t9\t9\nseq1\t0\t12\n",
            "blocks": "seq1\t10\t100\tgene1\t900\t-\t20\t90\t255,0,0\t2\t30,20,\t0,70,\n",
        },
    )


def _sam(genome: Genome) -> Format:
    header = _rows(("@HD", "VN:1.6", "SO:coordinate"), *[("@SQ", f"SN:{n}", f"LN:{len(b)}") for n, b in genome.items()])
    header += "@RG\tID:lane1\tSM:A\n"
    # The flag, position, CIGAR, mate's position and template length of each alignment.
    layouts = [(99, 1, "24M", 41, 64), (0, 9, "4S20M", 0, 0), (16, 20, "10M2I12M", 0, 0), (147, 41, "24M", 1, -64)]
    layouts += [(1024, 50, "12M3D12M", 0, 0), (256, 60, "8M20N16M", 0, 0)]
    rows = []
    for offset, reference in ((0, "seq1"), (6, "seq2")):
        for n, (flag, start, cigar, mate, span) in enumerate(layouts):
            name = f"seq{offset + (1 if mate else n + 1)}"
            bases = genome[reference][start - 1 :][:READ_LENGTH]
            placement = (flag, reference, start, 60 - 11 * n, cigar, "=" if mate else "*", mate, span)
            rows.append((name, *placement, bases, _qualities(READ_LENGTH, n), "RG:Z:lane1", f"AS:i:{24 - n}"))
    unmapped = "seq1\t4\t*\t0\t0\t*\t*\t0\t0\tACGTN\t*\tXA:A:c\tXF:f:-1.5\tXH:H:1AE3\tXB:B:c,1,-2\n"
    samples: dict[str, str | bytes] = {
        "twelve alignments": header + _rows(*rows),
        "an unmapped read": header + unmapped,
    }
    return make_format("SAM", ".sam", ["sam", "cigar"], samples)


def _vcf(genome: Genome) -> Format:
    header = "##fileformat=VCFv4.2\n" + "".join(f"##contig=<ID={n},length={len(b)}>\n" for n, b in genome.items())
    header += '##FILTER=<ID=low,Description="Low quality">\n'
    header += '##INFO=<ID=DP,Number=1,Type=Integer,Description="Depth">\n'
    header += '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">\n'
    header += "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\tA\tB\n"
    genotypes = ("0/1", "1/1", "0|1", "0/0", "./.")
    rows = []
    for n in range(12):
        name = f"seq{n // 4 + 1}"
        start = 5 + n % 4 * 17
        base = genome[name][start - 1]
        following = genome[name][start]
        other = base.translate(COMPLEMENT)
        alleles = [(base, other), (base, base + "TG"), (base + following, base), (base, f"{other},{base}A")][n % 4]
        quality = 9 + n * 23 % 80
        site = (name, start, "." if n % 3 else f"var{n}", *alleles, quality, "PASS" if quality >= 30 else "low")
        rows.append((*site, f"DP={5 + n * 7 % 30}", "GT", genotypes[n % 3], genotypes[n % 5]))
    samples: dict[str, str | bytes] = {"twelve variants": header + _rows(*rows), "no variants": header}
    return make_format("VCF", ".vcf", ["vcf", "variant call"], samples)


def _gff(genome: Genome) -> Format:
    rows = []
    for n, name in enumerate(list(genome)[:3], 1):
        end = len(genome[name])
        strand = "-+"[n % 2]
        rows += [
            (name, "demo", "gene", 1, end, ".", strand, ".", f"ID=gene{n};Name=abc{n};Note=a%3Bb"),
            (name, "demo", "mRNA", 1, end, ".", strand, ".", f"ID=rna{n};Parent=gene{n}"),
            (name, "demo", "exon", 1, 45, 0.9, strand, ".", f"Parent=rna{n}"),
            (name, "demo", "exon", 61, end, 12, strand, ".", f"Parent=rna{n}"),
            (name, "demo", "CDS", 4, 45, ".", strand, 0, f"ID=cds{n};Parent=rna{n}"),
        ]
    gtf = [
        ("seq1", "demo", kind, 4, 45, ".", "+", frame, 'gene_id "gene1"; transcript_id "rna1";')
        for kind, frame in (("transcript", "."), ("exon", "."), ("CDS", "0"))
    ]
    samples: dict[str, str | bytes] = {"three genes": "##gff-version 3\n" + _rows(*rows), "GTF attributes": _rows(*gtf)}
    return make_format("GFF", ".gff .gff3 .gtf", ["gff", "gff3", "gtf"], samples)


def _names(genome: Genome) -> Format:
    names = list(genome)
    return make_format(
        "list of names",
        ".txt .list .lst",
        ["one per line", "list of names", "name list", "id list"],
        {
            "some names": "\n".join(names[::2] + names[1:2]) + "\n",
            "all names": "\n".join(names) + "\n",
            "repeated and unknown names": "seq3\nseq1\nseq3\nSEQ2\nseq99\n",
            "pairs of names": "seq1\talpha\nseq2\tbeta\nseq3\tbeta\n",
        },
    )
