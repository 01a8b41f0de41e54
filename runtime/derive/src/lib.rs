//! `#[derive(Row)]`. Use it through the `spidercube` crate.

use proc_macro::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::{Data, DataStruct, DeriveInput, Fields, parse_macro_input};

/// Makes a struct a table row, with one column for each field.
#[proc_macro_derive(Row)]
pub fn derive_row(input: TokenStream) -> TokenStream {
    expand(&parse_macro_input!(input)).unwrap_or_else(syn::Error::into_compile_error).into()
}

fn expand(input: &DeriveInput) -> syn::Result<proc_macro2::TokenStream> {
    let fields = match &input.data {
        Data::Struct(DataStruct { fields: fields @ (Fields::Named(_) | Fields::Unit), .. }) => fields,
        _ => return Err(syn::Error::new_spanned(&input.ident, "a row is a struct with named fields")),
    };
    let idents: Vec<_> = fields.iter().filter_map(|field| field.ident.as_ref()).collect();
    let names = idents.iter().map(|ident| ident.unraw().to_string());
    let types = fields.iter().map(|field| &field.ty);
    let row = &input.ident;
    let (impl_generics, type_generics, where_clause) = input.generics.split_for_impl();
    Ok(quote! {
        #[automatically_derived]
        impl #impl_generics ::spidercube::Row for #row #type_generics #where_clause {
            const COLUMNS: &'static [(&'static str, ::spidercube::ColumnType)] =
                &[#((#names, <#types as ::spidercube::Field>::TYPE)),*];

            #[inline]
            fn encoded_len(&self) -> usize {
                0 #(+ ::spidercube::Field::encoded_len(&self.#idents))*
            }

            #[inline]
            fn encode(&self, _buffer: &mut ::std::vec::Vec<u8>) {
                #(::spidercube::Field::encode(&self.#idents, _buffer);)*
            }

            #[inline]
            fn decode(_reader: &mut ::spidercube::RowReader<'_>) -> Self {
                Self { #(#idents: ::spidercube::Field::decode(_reader)),* }
            }
        }
    })
}
