// Shows how close some sentences are to a question: embed_example [MODEL] [QUESTION]
#include <wick/wick.h>

#include <iostream>
#include <numeric>

int main(int argc, char** argv) try {
  wick::Embedder model(argc > 1 ? argv[1] : "sentence-transformers/all-MiniLM-L6-v2");
  const std::vector<std::string> sentences{"Air scatters blue light more than red.",
                                           "Cats sleep for most of the day.",
                                           "Bread rises because yeast makes gas."};
  const auto vectors = model.embed(sentences, {.normalize = true});
  const auto question =
      model.embed({argc > 2 ? argv[2] : "Why is the sky blue?"}, {.normalize = true}).front();
  for (std::size_t i = 0; i < sentences.size(); ++i) {
    const float cosine =
        std::inner_product(question.begin(), question.end(), vectors[i].begin(), 0.0F);
    std::cout << cosine << '\t' << sentences[i] << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
