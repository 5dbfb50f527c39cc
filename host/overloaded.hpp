#pragma once

namespace stackrig {

/// A visitor made of lambdas. std::visit refuses one that misses an alternative.
template <typename... Lambdas>
struct Overloaded : Lambdas... {
    using Lambdas::operator()...;
};

template <typename... Lambdas>
Overloaded(Lambdas...) -> Overloaded<Lambdas...>;

} // namespace stackrig
