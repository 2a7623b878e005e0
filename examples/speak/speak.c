/* Reads phonemes in the International Phonetic Alphabet, and writes them as a Piper voice says them, in WAV format. */
#include "config.h"
#include "voice.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_TEXT = 4096 /* In bytes. */ };

typedef struct {
    const char *text;
    int64_t number;
} Phoneme;

static void fail(const char *message) {
    fprintf(stderr, "speak: %s\n", message);
    exit(EXIT_FAILURE);
}

/* The longest of the voice's phonemes that the text starts with, or NULL. */
static const Phoneme *find_phoneme(const char *text) {
    static const Phoneme TABLE[] = {PHONEMES};
    const Phoneme *best = NULL;
    for (const Phoneme *each = TABLE; each < TABLE + sizeof TABLE / sizeof *TABLE; each++)
        if (!strncmp(text, each->text, strlen(each->text)) && (!best || strlen(each->text) > strlen(best->text)))
            best = each;
    return best;
}

static int64_t mark(const char *text) {
    const Phoneme *phoneme = find_phoneme(text);
    if (!phoneme)
        fail("the voice lacks one of the marks ^, _ and $");
    return phoneme->number;
}

/* A voice expects a mark at each end, and a pause after all else. Returns how many numbers there are. */
static int64_t read_numbers(int64_t numbers[2 * LONGEST_TEXT + 3]) {
    static char text[LONGEST_TEXT + 1];
    if (fread(text, 1, sizeof text, stdin) == sizeof text)
        fail("the text is too long; give it a few sentences at a time");
    int64_t count = 0;
    numbers[count++] = mark("^");
    numbers[count++] = mark("_");
    for (const char *at = text; *at;) {
        const Phoneme *phoneme = find_phoneme(*at == '\n' ? " " : at);
        at += phoneme ? strlen(phoneme->text) : 1;
        if (!phoneme) /* It is a sign that this voice does not use, such as a tie. */
            continue;
        numbers[count++] = phoneme->number;
        numbers[count++] = mark("_");
    }
    numbers[count++] = mark("$");
    return count;
}

static void put_number(uint32_t number, int bytes) {
    for (int i = 0; i < bytes; i++)
        putchar((int)(number >> 8 * i & 255));
}

/* One channel of 16-bit samples. */
static void write_wav(const float *samples, uint32_t count) {
    fputs("RIFF", stdout);
    put_number(36 + 2 * count, 4);
    fputs("WAVEfmt ", stdout);
    put_number(16, 4);              /* The length of this part. */
    put_number(1, 2);               /* The samples are not compressed. */
    put_number(1, 2);               /* Channels */
    put_number(SAMPLE_RATE, 4);     /* Samples a second */
    put_number(2 * SAMPLE_RATE, 4); /* Bytes a second */
    put_number(2, 2);               /* Bytes a sample */
    put_number(16, 2);              /* Bits a sample */
    fputs("data", stdout);
    put_number(2 * count, 4);
    for (uint32_t i = 0; i < count; i++) {
        float level = samples[i] > 1 ? 1 : samples[i] > -1 ? samples[i] : -1;
        put_number((uint32_t)(int32_t)(level * INT16_MAX), 2);
    }
}

int main(int count, char **words) {
    int64_t speaker = count > 1 ? strtol(words[1], NULL, 10) : 0;
    if (count > 2 || speaker < 0 || speaker >= SPEAKERS)
        fail("usage: speak [SPEAKER] < phonemes.txt > speech.wav");
    static int64_t numbers[2 * LONGEST_TEXT + 3];
    int64_t length = read_numbers(numbers);
    TenonTensor phonemes = tenon_tensor(numbers, TENON_INT, 64, 2, (int64_t[]){1, length});
    TenonTensor lengths = tenon_tensor(&length, TENON_INT, 64, 1, (int64_t[]){1});
    TenonTensor scales = tenon_tensor((float[]){SCALES}, TENON_FLOAT, 32, 1, (int64_t[]){3});

    /* Only the voice knows how long its speech is, so the library allocates it. */
    TenonTensor sound = {0};
#if SPEAKERS > 1
    TenonTensor speakers = tenon_tensor(&speaker, TENON_INT, 64, 1, (int64_t[]){1});
    int status = voice_main(&phonemes, &lengths, &scales, &speakers, &sound, NULL);
#else
    int status = voice_main(&phonemes, &lengths, &scales, &sound, NULL);
#endif
    if (status != TENON_OK)
        fail(voice_error());
    write_wav(sound.data, (uint32_t)sound.shape[sound.ndim - 1]);
    voice_release(&sound);
    if (fflush(stdout) || ferror(stdout))
        fail("cannot write the sound");
}
